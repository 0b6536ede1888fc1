"""The interface between the reader and its optional layers.

A layer names one slot. Its `forward` receives the slot's values and a `ReaderState`, and returns new values:

    slot             values                                         where
    words            tables: list[WordTable]                        per distinct word, before the projection
    embedding        passage [B, N, size], question [B, M, size]    before the encoder
    encoder          passage [B, N, size], question [B, M, size]    after the encoder, before attention
    after_attention  states [B, N, size]                            G, which the heads also read
    before_modeling  states [B, N, size]                            the input of the modeling layers
    before_end       states [B, N, size]                            after the start head, before the end RNN
    output           log_probs [B, 2, N]                            of the start and the end
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from torch import Tensor, nn

from qa.config.plugins import LAYERS
from qa.config.run import ModelConfig
from qa.errors import UserError
from qa.model.inputs import Inputs

SlotName = Literal["words", "embedding", "encoder", "after_attention", "before_modeling", "before_end", "output"]


class WordTable(NamedTuple):
    """Features of the batch's distinct words. A token's embedding concatenates its rows of all tables."""

    values: Tensor  # [U, size]
    passage_rows: Tensor | None = None  # [P, N], to replace `inputs.passages` during training


@dataclass(frozen=True)
class LayerSizes:
    input: int  # the features of the slot's values; in `output`, of `start_states` and `end_states` together
    vectors: int  # of a word vector
    embedding: int = 0  # of `passage_embedding` and `question_embedding`; 0 in `words`


@dataclass
class ReaderState:
    """What a forward pass has computed so far. Masks are true on real tokens."""

    inputs: Inputs
    passage_lengths: Tensor  # [B]
    passage_mask: Tensor  # [B, N]
    question_mask: Tensor  # [B, M]
    passage_embedding: Tensor = field(
        init=False
    )  # [P, N, ·], before the `embedding` slot; see `inputs.expand_to_questions`
    question_embedding: Tensor = field(init=False)  # [B, M, ·]
    initial_state: Tensor | None = None  # [B, 2H], of the question's encoder and the first modeling layer
    start_log_probs: Tensor = field(init=False)  # [B, N], from `before_end` on
    start_states: Tensor = field(init=False)  # [B, N, ·], which the start head read
    end_states: Tensor = field(init=False)  # [B, N, ·], in `output`
    saved: dict[str, Tensor] = field(default_factory=dict)  # from a layer's `prepare` to its `forward`


class Layer(nn.Module):
    slot: ClassVar[SlotName]
    order: ClassVar[int] = 0  # within the slot; ties are in the order of the files' names

    def __init__(self, config: Any, sizes: LayerSizes) -> None:
        """A subclass that changes the number of features sets `output_size`."""
        super().__init__()
        self.output_size = sizes.input

    def prepare(self, state: ReaderState) -> None:
        """Called for the layers of all slots once the embeddings exist, before the `embedding` slot."""


class Slot(nn.ModuleDict):
    """The enabled layers of one slot, applied in order."""

    def __init__(self, name: SlotName, config: ModelConfig, sizes: LayerSizes) -> None:
        super().__init__()
        classes = {layer: _import_layer_class(layer) for layer in config.get_enabled_layers()}
        self.output_size = sizes.input
        for layer, layer_class in sorted(classes.items(), key=lambda item: item[1].order):
            if layer_class.slot == name:
                self[layer] = module = layer_class(config, replace(sizes, input=self.output_size))
                self.output_size = module.output_size

    def forward(self, *values: Any, state: ReaderState) -> Any:
        for layer in self.values():
            result = layer(*values, state)
            values = result if len(values) > 1 else (result,)
        return values if len(values) > 1 else values[0]


def _import_layer_class(name: str) -> type[Layer]:
    layer_class = LAYERS.import_class(name, Layer)
    if getattr(layer_class, "slot", None) not in get_args(SlotName):
        raise UserError(f"{LAYERS.files[name]}: `slot` should be one of {', '.join(get_args(SlotName))}.")
    return layer_class
