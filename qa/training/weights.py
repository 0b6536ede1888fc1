"""A run's weights, with all that is needed to use them but the word vectors."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open

from qa.config.run import ModelConfig
from qa.errors import UserError
from qa.files import write_bytes
from qa.model.reader import Reader

FORMAT = 2
_METADATA_KEY = "facts"  # one entry, since safetensors writes several in no fixed order
# Format 2 names an optional layer's tensors by its slot and its file.
_FORMAT_1_PREFIXES = {
    "embedding.offsets": "embedding.words.tuned_words.offsets",
    "embedding.characters.": "embedding.words.char_cnn.",
    "matching.": "after_embedding.matching.",
    "pointnet.": "after_attention.pointnet.question_encoder.",
    "pointnet_attention.": "after_attention.pointnet.attention.",
    "priming.": "after_attention.pointnet.priming.",
    "self_attention.": "before_modeling.self_attention.",
    "residual_attention.": "before_modeling.residual_attention.",
    "output.no_answer.": "output.after_heads.no_answer.",
}


def save_weights(path: Path, model: Reader, vocabulary: dict[str, Any]) -> None:
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    metadata = {_METADATA_KEY: json.dumps({"format": FORMAT, "lexicon": vocabulary})}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def load_weights(path: Path, config: ModelConfig, vector_size: int) -> tuple[Reader, dict[str, Any]]:
    """Return the model, and the fields of its `Vocabulary`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again.") from error
    if metadata["format"] not in (1, FORMAT):
        raise UserError(
            f"{path} has format {metadata['format']}, and this version reads 1 to {FORMAT}. Upgrade bidaf-ablation."
        )
    tensors = safetensors.torch.load_file(path)
    if metadata["format"] == 1:
        tensors = {_migrate_tensor_name(name): tensor for name, tensor in tensors.items()}
    model = Reader(config, vector_size)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(f"{path} is for other model code. Use it in the project that trained it. {error}") from error
    return model.eval(), metadata["lexicon"]


def _migrate_tensor_name(name: str) -> str:
    matches = (new + name.removeprefix(old) for old, new in _FORMAT_1_PREFIXES.items() if name.startswith(old))
    return next(matches, name)
