"""Attention between the passage c [B, N, 2H] and the question q [B, M, 2H]."""

import torch
from torch import Tensor, nn

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.inputs import hide_padding
from qa.model.rnn import make_uniform_parameter


class DotAttention(nn.Module):
    """The 2018 baseline: a = softmax(c·qᵀ)·q, and G = [c; a]."""

    def __init__(self, config: ReaderConfig, input_size: int) -> None:
        super().__init__()
        self.size = 2 * input_size

    def forward(self, c: Tensor, q: Tensor, passage_mask: Tensor, question_mask: Tensor) -> Tensor:
        question_attention = hide_padding(kernels.bmm(c, q.mT), question_mask[:, None]).softmax(2)
        return torch.cat([c, kernels.bmm(question_attention, q)], 2)


class AttentionFlow(nn.Module):
    """G = [c; a; c∘a; c∘b], from S[i, j] = w_c·c_i + w_q·q_j + w_cq·(c_i∘q_j) with dropout on its inputs.

    With R the softmax of S over the question, a = R·q. In the `bidaf` form, b = softmax(max_j S)·c is one
    vector for the whole passage. In the `qanet` form, b = R·Cᵀ·c with C the softmax of S over the passage.
    """

    def __init__(self, config: ReaderConfig, input_size: int) -> None:
        super().__init__()
        bound = (6 / (input_size + 1)) ** 0.5  # Xavier
        self.passage_weight = make_uniform_parameter(bound, input_size)
        self.question_weight = make_uniform_parameter(bound, input_size)
        product_bound = (3 / input_size) ** 0.5 if config.starter_initialization else bound  # Xavier, as [1, 1, 2H]
        self.product_weight = make_uniform_parameter(product_bound, input_size)
        self.product_weight.data += config.dot_product_start
        self.form, self.dropout, self.size = config.attention, config.layer_dropout, 4 * input_size

    def forward(self, c: Tensor, q: Tensor, passage_mask: Tensor, question_mask: Tensor) -> Tensor:
        dropped_passage, dropped_question = (kernels.dropout(x, self.dropout * self.training) for x in (c, q))
        keys = torch.addcmul(self.passage_weight, dropped_question, self.product_weight)
        similarity = kernels.bmm(dropped_passage, keys.mT)  # [B, N, M]
        similarity = similarity + kernels.narrow_linear(dropped_question, self.question_weight[None]).mT
        masked_similarity = hide_padding(similarity, question_mask[:, None])
        question_attention = masked_similarity.softmax(2)
        if self.form == "bidaf":
            b = kernels.pool(
                hide_padding(kernels.max_pool(masked_similarity, 2), passage_mask).softmax(1)[..., None], c
            )
        else:
            b = kernels.bmm(
                question_attention, kernels.pool(hide_padding(similarity, passage_mask[..., None]).softmax(1), c)
            )
        return kernels.join_products(c, kernels.bmm(question_attention, q), b)
