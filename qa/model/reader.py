"""The one model. Every variant is a choice of its settings and of the layers in its slots."""

import torch.nn.functional as F
from torch import Tensor, nn

from qa.config.run import ModelConfig
from qa.model.attention import AttentionFlow, DotAttention
from qa.model.embedding import Embedding
from qa.model.inputs import Inputs, make_length_mask
from qa.model.output import SpanPredictor
from qa.model.rnn import BiRNN
from qa.model.slots import Layer, LayerSizes, ReaderState, Slot


class Reader(nn.Module):
    def __init__(self, config: ModelConfig, vector_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config, vector_size)

        def get_sizes(input_size: int) -> LayerSizes:
            return LayerSizes(input_size, vector_size, self.embedding.size)

        self.after_embedding = Slot("embedding", config, get_sizes(self.embedding.size))
        self.encoder = BiRNN(config, self.after_embedding.output_size)
        self.after_encoder = Slot("encoder", config, get_sizes(2 * config.hidden_size))
        attention_class = DotAttention if config.attention == "dot" else AttentionFlow
        self.attention = attention_class(config, self.after_encoder.output_size)
        self.after_attention = Slot("after_attention", config, get_sizes(self.attention.size))
        flow_size = self.after_attention.output_size
        self.before_modeling = Slot("before_modeling", config, get_sizes(flow_size))
        self.output = SpanPredictor(config, flow_size, get_sizes(self.before_modeling.output_size))
        self._layers = [module for module in self.modules() if isinstance(module, Layer)]

    def forward(self, inputs: Inputs) -> Tensor:
        """Log-probabilities [B, 2, N] of the answer's start and end."""
        expand_to_questions, state = inputs.expand_to_questions, create_reader_state(inputs)
        passage, question = state.passage_embedding, state.question_embedding = self.embedding(state)
        for layer in self._layers:
            layer.prepare(state)

        if len(self.after_embedding):
            passage, question = self.after_embedding(expand_to_questions(passage), question, state=state)
            passage = self.encoder(passage, state.passage_lengths)
        else:  # the encoding of a passage is the same for all its questions
            passage = expand_to_questions(self.encoder(passage, inputs.passage_lengths))  # [B, N, 2H]
        question = self.encoder(question, inputs.question_lengths, state.initial_state)  # [B, M, 2H]
        passage, question = self.after_encoder(passage, question, state=state)

        flow = self.attention(passage, question, state.passage_mask, state.question_mask)
        flow = self.after_attention(flow, state=state)  # G
        return self.output(flow, self.before_modeling(flow, state=state), state)


def create_reader_state(inputs: Inputs) -> ReaderState:
    lengths = inputs.expand_to_questions(inputs.passage_lengths)
    passage_mask = make_length_mask(lengths, inputs.passages.shape[1])
    return ReaderState(
        inputs, lengths, passage_mask, make_length_mask(inputs.question_lengths, inputs.questions.shape[1])
    )


def compute_span_loss(log_probs: Tensor, answers: Tensor) -> Tensor:
    """−log P(start) − log P(end), averaged over the batch."""
    return F.nll_loss(log_probs.flatten(0, 1), answers.flatten(), reduction="none").sum() / len(answers)
