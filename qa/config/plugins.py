"""Layers, optimizers and metrics are one file each. This finds them, and reads their settings without torch."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from qa.errors import UserError, format_suggestion
from qa.paths import SOURCE_ROOT

_CONFIG_CLASS = "Config"


@dataclass(frozen=True)
class PluginPackage:
    package: str

    @cached_property
    def files(self) -> dict[str, Path]:
        """By plugin name. A file whose name starts with an underscore is a helper."""
        directory = SOURCE_ROOT.joinpath(*self.package.split("."))
        return {path.stem: path for path in sorted(directory.glob("[A-Za-z]*.py")) if path.stem.isidentifier()}

    @cached_property
    def configs(self) -> dict[str, type[BaseModel]]:
        """The `Config` class of each plugin that has one."""
        classes = {name: _evaluate_definition(path, _CONFIG_CLASS) for name, path in self.files.items()}
        return {name: config for name, config in classes.items() if config}

    def validate_name(self, name: str, *other_names: str) -> str:
        if name not in (names := {*self.files, *other_names}):
            directory = self.package.replace(".", "/")
            raise ValueError(f"should name a file of {directory}. {format_suggestion(name, names).rstrip('.')}")
        return name

    def import_class[Base](self, name: str, base: Callable[..., Base]) -> type[Base]:
        """Return the last subclass of `base` that the plugin `name` defines."""
        module, base_class = import_module(f"{self.package}.{name}"), base
        assert isinstance(base_class, type)
        for value in reversed(vars(module).values()):
            if isinstance(value, type) and issubclass(value, base_class) and value.__module__ == module.__name__:
                return cast(type[Base], value)
        raise UserError(f"{self.files[name]} defines no subclass of `{base_class.__name__}`. See docs/extending.md.")


LAYERS = PluginPackage("qa.model.layers")
OPTIMIZERS = PluginPackage("qa.training.optimizers")
METRICS = PluginPackage("qa.scoring.metrics")


def _evaluate_definition(path: Path, name: str) -> Any:
    """Execute only the top-level statements that `name` depends on. Importing the file would import torch."""
    required_names, statements = {name}, []
    for statement in reversed(ast.parse(path.read_bytes(), path).body):
        if required_names & _get_bound_names(statement):
            statements.append(statement)
            required_names |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    package = ".".join(path.parent.relative_to(SOURCE_ROOT).parts)
    namespace: dict[str, Any] = {"__name__": __name__, "__package__": package}
    exec(compile(ast.Module(statements[::-1], []), path, "exec"), namespace)
    return namespace.get(name)


def _get_bound_names(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
