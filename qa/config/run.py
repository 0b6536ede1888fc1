"""Everything that decides the outcome of one training run, apart from its data and its seed."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, create_model, model_serializer
from pydantic_core import to_jsonable_python

from qa.config.model import ReaderConfig
from qa.config.plugins import LAYERS, OPTIMIZERS, PluginPackage
from qa.config.training import BaseTrainingConfig
from qa.config.types import StrictModel
from qa.errors import UserError

# Always stored, in this order. Other layers' settings are stored only where the layer is enabled, so that a record
# or an export opens without the files of layers that it does not use.
_STORED_MODEL_KEYS = (
    *("hidden_size", "rnn", "highway_layers", "attention", "modeling_layers", "null_token", "layer_dropout"),
    *("word_dropout", "char_cnn", "dot_product_start", "self_attention", "pointnet", "pointnet_priming"),
    *("answer_pointer", "word_features", "aligned_question", "residual_attention", "sequence_dropout"),
    *("tuned_words", "no_answer_head"),
)


def _find_plugin_settings() -> list[dict[str, list[str]]]:
    """The names of the settings that each layer adds, and those of each optimizer."""
    owners = dict.fromkeys([*ReaderConfig.model_fields, *BaseTrainingConfig.model_fields], "qa/config")
    owners |= dict.fromkeys(["study", "parent", "standalone", "title", "dropout"], "params.yaml")
    results = []
    for plugins, base in ((LAYERS, ReaderConfig), (OPTIMIZERS, BaseTrainingConfig)):
        settings: dict[str, list[str]] = {}
        for name, config in plugins.configs.items():
            path = plugins.files[name]
            if not issubclass(config, base):
                raise UserError(f"{path}: `Config` should be a subclass of `{base.__name__}`.")
            settings[name] = [key for key in config.model_fields if key not in base.model_fields]
            if not settings[name]:
                raise UserError(f"{path}: `Config` defines no setting of its own.")
            for key in settings[name]:
                if owners.setdefault(key, str(path)) != str(path):
                    raise UserError(f"{path}: the setting `{key}` is already defined by {owners[key]}. Rename it.")
                if config.model_fields[key].is_required():
                    raise UserError(f"{path}: the setting `{key}` needs a default.")
        results.append(settings)
    return results


LAYER_SETTINGS, OPTIMIZER_SETTINGS = _find_plugin_settings()


def _combine_configs(plugins: PluginPackage, base: type[BaseModel]) -> Any:
    return create_model("CombinedConfig", __base__=(*plugins.configs.values(), base))


if TYPE_CHECKING:
    _LayerConfigs = ReaderConfig
    _OptimizerConfigs = BaseTrainingConfig
else:
    _LayerConfigs = _combine_configs(LAYERS, ReaderConfig)
    _OptimizerConfigs = _combine_configs(OPTIMIZERS, BaseTrainingConfig)


def is_default(config: BaseModel, key: str) -> bool:
    return getattr(config, key) == type(config).model_fields[key].get_default(call_default_factory=True)


class ModelConfig(_LayerConfigs):
    """The settings of the reader and of all layers."""

    def get_enabled_layers(self) -> list[str]:
        """A layer is enabled by setting any of its settings to a value other than its default."""
        return [name for name, keys in LAYER_SETTINGS.items() if not all(is_default(self, key) for key in keys)]

    @model_serializer(mode="wrap")
    def _serialize_used_settings(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values = serialize(self)
        enabled_keys = (key for name in self.get_enabled_layers() for key in LAYER_SETTINGS[name])
        keys = [*_STORED_MODEL_KEYS, *ReaderConfig.model_fields, *enabled_keys]
        return {key: values[key] for key in keys if key in values}


class TrainingConfig(_OptimizerConfigs):
    """The settings of training and of all optimizers."""

    @model_serializer(mode="wrap")
    def _serialize_used_settings(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = {key for name, keys in OPTIMIZER_SETTINGS.items() if name != self.optimizer for key in keys}
        return {key: value for key, value in serialize(self).items() if key not in unused or not is_default(self, key)}


SETTINGS = frozenset({*ModelConfig.model_fields, *TrainingConfig.model_fields})


class RunConfig(StrictModel):
    study: str
    model: ModelConfig
    recipe: TrainingConfig

    def get_settings(self) -> dict[str, Any]:
        return self.model.model_dump(mode="json") | self.recipe.model_dump(mode="json")

    def get_setting(self, key: str) -> Any:
        """As JSON, even for a layer that is not enabled."""
        return to_jsonable_python(getattr(self.model if key in ModelConfig.model_fields else self.recipe, key))

    def replace_settings(self, settings: Mapping[str, Any]) -> "RunConfig":
        values = self.get_settings() | dict(settings)
        model = {key: value for key, value in values.items() if key in ModelConfig.model_fields}
        recipe = {key: value for key, value in values.items() if key not in model}
        return RunConfig.model_validate({"study": self.study, "model": model, "recipe": recipe})


def format_setting(value: Any, unset: str = "default") -> str:
    return unset if value is None else json.dumps(value, ensure_ascii=False).replace('"', "")


def format_setting_changes(before: RunConfig, after: RunConfig) -> str:
    old, new = before.get_settings(), after.get_settings()
    return "; ".join(
        f"{key}: {format_setting(old.get(key), 'none')} → {format_setting(new.get(key), 'none')}"
        for key in old | new
        if old.get(key) != new.get(key)
    )
