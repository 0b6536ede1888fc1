"""The settings of the reader itself. Each optional layer adds its own, in its file in qa/model/layers."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from qa.config.types import NonNegativeInt, PositiveInt, Probability, StrictModel, omit_default


class CharCNN(StrictModel):
    size: PositiveInt  # of a character's embedding
    widths: list[PositiveInt] = Field(min_length=1)
    filters: list[PositiveInt]
    stacked: bool = False  # one convolution after another, instead of side by side

    @model_validator(mode="after")
    def _validate_filter_count(self) -> Self:
        if len(self.widths) != len(self.filters):
            raise ValueError("`filters` should have one number for each of `widths`")
        return self

    @property
    def receptive_field(self) -> int:
        """The number of characters that one output depends on."""
        return sum(self.widths) - len(self.widths) + 1 if self.stacked else max(self.widths)


class ReaderConfig(StrictModel):
    hidden_size: Annotated[PositiveInt, Field(le=2048)]  # H, per direction
    rnn: Literal["lstm", "gru"]
    highway_layers: NonNegativeInt  # after a projection to H; with 0, embeddings go straight to the encoder
    attention: Literal["dot", "bidaf", "qanet"]
    modeling_layers: NonNegativeInt  # with 0, one ReLU layer feeds both heads
    null_token: bool  # prepended to the passage; pointing at it means no answer
    layer_dropout: Probability  # on embeddings, after every RNN, and on the trilinear similarity's inputs
    dot_product_start: bool = False  # the trilinear similarity's product weights start near 1
    # The course starter's scales for the similarity's product weights and for character embeddings.
    starter_initialization: bool = omit_default(False)
    sequence_dropout: bool = False  # after an RNN, one mask for all of a sequence's positions
