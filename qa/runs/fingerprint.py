"""What makes two runs the same run: the code that they execute, the settings that it reads, and the data. No torch.

The fingerprint is the same for every device. A record also names its back end and that back end's hash, so an edit
to one back end makes only the runs that it trained stale.
"""

from functools import cache

from qa.config.plugins import LAYERS, METRICS, OPTIMIZERS
from qa.config.run import RunConfig, is_default
from qa.data.prepared import PreparedDataset
from qa.files import hash_json
from qa.paths import ProjectPaths
from qa.runs.record import BackendCode, RunRecord
from qa.runs.search_record import apply_tuned_settings
from qa.runs.source_hash import ModuleSummary, collect_modules, hash_modules

# Imported by training, but unable to change a result: settings count by their values, and the rest is I/O.
UNHASHED_MODULES = (
    *("qa.config", "qa.runs", "qa.data.summary", "qa.errors", "qa.files", "qa.logs", "qa.paths", "qa.stored"),
    *("qa.backends.gpu_errors", "qa.backends.cuda.verification"),
)
_BACKEND_PACKAGES = ("qa.backends.cpu", "qa.backends.cuda")


def is_within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def collect_variant_modules(config: RunConfig) -> dict[str, ModuleSummary]:
    """The shared training code, with the layers, the optimizer and the selection metric of `config`."""
    roots = ["qa.training.loop", f"{OPTIMIZERS.package}.{config.recipe.optimizer}"]
    roots += [f"{LAYERS.package}.{name}" for name in config.model.get_enabled_layers()]
    if config.recipe.select_by in METRICS.files:
        roots.append(f"{METRICS.package}.{config.recipe.select_by}")
    return collect_modules(roots, lambda module: is_within(module, UNHASHED_MODULES + _BACKEND_PACKAGES))


def collect_backend_modules(name: str) -> dict[str, ModuleSummary]:
    roots = [f"qa.backends.{name}.{module}" for module in ("context", "operations")]
    return collect_modules(roots, lambda module: is_within(module, UNHASHED_MODULES))


def compute_code_fingerprint(config: RunConfig) -> str:
    return hash_modules(collect_variant_modules(config))


@cache
def compute_backend_code(name: str) -> BackendCode:
    return BackendCode(name=name, code=hash_modules(collect_backend_modules(name)))


def compute_variant_fingerprint(config: RunConfig, data: PreparedDataset) -> str:
    """With the seed and the back end, it identifies a run. A default setting counts only if the code names it."""
    modules = collect_variant_modules(config)
    attributes = frozenset().union(*(module.attributes for module in modules.values()))
    settings = {
        key: value
        for part in (config.model, config.recipe)
        for key, value in part.model_dump(mode="json").items()
        if key in attributes or not is_default(part, key)
    }
    return hash_json([config.study, settings, data.summary.get_training_fingerprint(), hash_modules(modules)])


def is_backend_current(backend: BackendCode | None) -> bool:
    return backend is not None and backend == compute_backend_code(backend.name)


def find_stale_component(record: RunRecord, config: RunConfig, data: PreparedDataset) -> str | None:
    """Return what differs between the run of `record` and the one that would be trained now, or None."""
    if record.fingerprint == compute_variant_fingerprint(config, data):
        return None if is_backend_current(record.backend) else "back end code"
    if not record.data.has_same_training_data(data.summary):
        return "data"
    return "settings" if record.config != config else "code"


def load_untuned_variant(paths: ProjectPaths, variant: str) -> tuple[RunConfig, PreparedDataset]:
    config = RunConfig.model_validate_json(paths.get_variant_config_path(variant).read_bytes())
    return config, PreparedDataset(paths.get_prepared_directory(config.study))


def load_variant(paths: ProjectPaths, variant: str) -> tuple[RunConfig, PreparedDataset]:
    config, data = load_untuned_variant(paths, variant)
    return apply_tuned_settings(config, paths.get_search_path(variant)), data
