"""The signature and the plain PyTorch definition of each feed-forward operation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from qa.kernels.dispatch import dispatch, get_activation_dtype

_MAX_ADDITIVE_ELEMENTS = 2**26  # of the [B, rows, N, H] tensor that is materialized at a time


@dispatch
def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch.nn.functional.linear."""
    return F.linear(inputs, weight, bias)


@dispatch
def narrow_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """inputs [..., D] · weight [K, D]ᵀ for a small K. The result is float32: logits should not be rounded."""
    with torch.autocast(inputs.device.type, enabled=False):
        return inputs.float() @ weight.T


@dispatch
def bmm(x: Tensor, y: Tensor) -> Tensor:
    """x [B, N, K] · y [B, K, M]."""
    return x @ y


@dispatch
def pool(weights: Tensor, values: Tensor) -> Tensor:
    """M weighted sums over the N tokens: weights [B, N, M]ᵀ · values [B, N, D]."""
    return weights.mT @ values


@dispatch
def max_pool(values: Tensor, dim: int) -> Tensor:
    """The maximum along `dim`. Among equal values, one receives the whole gradient."""
    return values.max(dim).values


@dispatch
def join_products(c: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """[c; a; c∘a; c∘b] along the last axis."""
    return torch.cat([c, a, c * a, c * b], -1)


@dispatch
def dropout(inputs: Tensor, rate: float) -> Tensor:
    """Zero each element with probability `rate`, and scale the rest by 1 / (1 − rate)."""
    return F.dropout(inputs, rate) if rate else inputs


@dispatch
def lookup(table: Tensor, indices: Tensor, rate: float = 0.0) -> Tensor:
    """dropout(table[indices], rate): [U, D] and [T] → [T, D]."""
    return dropout(F.embedding(indices, table.to(get_activation_dtype(table))), rate)


@dispatch
def count_occurrences(ids: Tensor, id_count: int) -> Tensor:
    """For `ids` [B, N] below `id_count`, how often each occurs in its row: [B, N]."""
    return ids.new_zeros(len(ids), id_count).scatter_add_(1, ids, torch.ones_like(ids)).gather(1, ids)


@dispatch
def additive_scores(queries: Tensor, keys: Tensor, weight: Tensor, lengths: Tensor) -> Tensor:
    """s[b, t, j] = weight · tanh(queries[b, t] + keys[b, j]): [B, N, H] twice → float32 [B, N, N].

    Scores where t or j is past the length are finite but unspecified.
    """

    def compute_rows(query_chunk: Tensor, keys: Tensor) -> Tensor:
        return (torch.tanh(query_chunk[:, :, None] + keys[:, None]) @ weight).float()

    chunks = queries.split(max(1, _MAX_ADDITIVE_ELEMENTS // keys.numel()), 1)
    rows = [checkpoint(compute_rows, chunk, keys, use_reentrant=False, preserve_rng_state=False) for chunk in chunks]
    return torch.cat(rows, 1)


@dispatch
def convolve(inputs: Tensor, layer: nn.Conv1d) -> Tensor:
    """`layer` on [B, N, D], giving [B, N′, F].

    As an image of height one it is channels-last, which oneDNN and cuDNN read without a copy.
    """
    image = inputs[:, None].permute(0, 3, 1, 2)
    return F.conv2d(image, layer.weight[:, :, None], layer.bias, padding=(0, int(layer.padding[0]))).squeeze(2).mT


@dispatch
def convolve_and_pool(symbols: Tensor, embedding: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Embedding, convolution, ReLU and max-pool: symbols [U, L], embedding [V, E], weight [F, E, width] → [U, F].

    Symbol 0 is padding, and windows that start on it are excluded.
    """
    windows = F.relu(F.conv1d(F.embedding(symbols, embedding).mT, weight, bias))
    return (windows * (symbols[:, None, : windows.shape[2]] > 0)).max(2).values
