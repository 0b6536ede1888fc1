"""Hashing the behaviour of source files: their syntax trees, without comments, docstrings or formatting."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from qa.files import hash_json
from qa.paths import SOURCE_ROOT


@dataclass(frozen=True)
class ModuleSummary:
    hash: str
    imports: frozenset[str]  # of this project's modules, anywhere in the file
    attributes: frozenset[str]  # every name that follows a dot


def find_module_path(module: str) -> Path | None:
    base = SOURCE_ROOT.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.with_name(f"{base.name}.py")) if path.is_file()), None)


def normalize_syntax(node: Any) -> Any:
    """Return `node` as JSON. Empty fields are omitted, since newer versions of Python add such fields."""
    match node:
        case list():
            return [normalize_syntax(item) for item in node if not _is_inert(item)]
        case ast.Constant(value=value):
            return ascii(value)
        case ast.JoinedStr(values=parts):  # some versions insert empty strings
            return {"f": [normalize_syntax(part) for part in parts if getattr(part, "value", None) != ""]}
        case ast.AST():
            fields = {name: normalize_syntax(value) for name, value in ast.iter_fields(node) if name != "ctx"}
            return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    return node


def _is_inert(statement: Any) -> bool:
    """A docstring or another bare constant, or `pass`."""
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


@cache
def summarize_module(module: str) -> ModuleSummary:
    path = find_module_path(module)
    assert path is not None, module
    tree, imports, attributes = ast.parse(path.read_bytes(), path), set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name):
                attributes.add(name)
            case ast.Import(names=aliases):
                imports |= {alias.name for alias in aliases}
            case ast.ImportFrom(module=name, names=aliases, level=level):
                package = ".".join(path.parent.relative_to(SOURCE_ROOT).parts)
                source = resolve_name("." * level + (name or ""), package)
                submodules = [f"{source}.{alias.name}" for alias in aliases]
                imports |= {submodule if find_module_path(submodule) else source for submodule in submodules}
    local_imports = frozenset(filter(find_module_path, imports))
    return ModuleSummary(hash_json(normalize_syntax(tree)), local_imports, frozenset(attributes))


def collect_modules(roots: Iterable[str], is_excluded: Callable[[str], bool]) -> dict[str, ModuleSummary]:
    """Return `roots` and the project's modules that they import, directly or not, except through excluded ones."""
    modules: dict[str, ModuleSummary] = {}
    pending = list(roots)
    while pending:
        if (module := pending.pop()) not in modules and not is_excluded(module):
            modules[module] = summarize_module(module)
            pending += modules[module].imports
    return modules


def hash_modules(modules: dict[str, ModuleSummary]) -> str:
    return hash_json({name: summary.hash for name, summary in modules.items()})
