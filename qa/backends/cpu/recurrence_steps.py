"""The time loops of a bidirectional LSTM or GRU, forward and backward.

One task takes ROWS sequences through one direction, each over its own length, so padding costs nothing
here and never reaches a state. With T = batch × length tokens, hidden size H and G gates (LSTM 4, GRU 3):

    gates     [T, 2, G, H]  input projections → activations (forward) → their gradients (backward)
    memory    [T, 2, H]     the LSTM's cell c, or the GRU's W_hn·h + b_hn
    previous  [2, T, H]     the state that each token read
    biases    [2, 4, H]     b_ih + b_hh, except that the GRU keeps b_in and b_hn apart

Gate order and equations are those of torch.nn.LSTM and torch.nn.GRU.
"""

import numpy as np
from numba import prange

from qa.backends.cpu.dropout import drop
from qa.backends.cpu.jit import Array, helper, kernel
from qa.backends.cpu.product import multiply, pad_to_lanes
from qa.backends.cpu.simd import LANES, load, prefetch, splat, store
from qa.backends.cpu.simd_math import accumulate, allocate_aligned_zeros, clear, sigmoid, tanh

ROWS = 8
Shape = tuple[int, int, int]  # padded length, H, G
Mask = tuple[float, int]  # the rate and the seed of the dropout on the outputs


@helper
def _forward_task(
    task: int,
    shape: Shape,
    mask: Mask,
    lengths: Array,
    weights: Array,
    biases: Array,
    initial: Array,
    gates: Array,
    memory: Array,
    previous: Array,
    out: Array,
) -> None:
    N, H, G = shape
    direction, first = task % 2, task // 2 * ROWS
    rows, tokens, keep = min(ROWS, len(lengths) - first), len(lengths) * N, len(memory) > 0
    stride, wide, b = pad_to_lanes(H), pad_to_lanes(G * H), direction * 4 * H
    hidden = allocate_aligned_zeros(ROWS * stride, gates)
    carried = allocate_aligned_zeros(ROWS * stride, biases)  # the LSTM's c or the GRU's h, unrounded
    recurrent = allocate_aligned_zeros(ROWS * wide, biases)
    for row in range(rows):
        for j in range(0, H, LANES):
            state = load(initial, ((first + row) * 2 + direction) * H + j, H - j)
            store(hidden, row * stride + j, H - j, state)
            store(carried, row * stride + j, H - j, state if G == 3 else splat(0))
        for token in range((first + row) * N + lengths[first + row], (first + row + 1) * N):
            clear(out, (token * 2 + direction) * H, H)
            if keep:
                clear(previous, (direction * tokens + token) * H, H)

    for step in range(lengths[first : first + rows].max()):
        multiply(recurrent, hidden, weights, direction, rows, H, G * H)
        for row in range(rows):
            length = lengths[first + row]
            if step >= length:
                continue
            token = (first + row) * N + (length - 1 - step if direction else step)
            for j in range(0, H, LANES):
                n, s, r = H - j, row * stride + j, row * wide + j
                at, x = (token * 2 + direction) * H + j, (token * 2 + direction) * G * H + j
                ahead = (1 - 2 * direction) * 2 * H
                for gate in range(G):
                    prefetch(gates, x + gate * H + ahead * G)
                prefetch(out, at + ahead)
                a0 = sigmoid(load(gates, x, n) + load(biases, b + j, n) + load(recurrent, r, n))
                a1 = sigmoid(load(gates, x + H, n) + load(biases, b + H + j, n) + load(recurrent, r + H, n))
                a2 = load(gates, x + 2 * H, n) + load(biases, b + 2 * H + j, n)
                if G == 4:  # a0..a3 are i, f, g, o
                    a2 = tanh(a2 + load(recurrent, r + 2 * H, n))
                    a3 = load(gates, x + 3 * H, n) + load(biases, b + 3 * H + j, n)
                    a3 = sigmoid(a3 + load(recurrent, r + 3 * H, n))
                    carry = kept = a1 * load(carried, s, LANES) + a0 * a2
                    state = a3 * tanh(carry)
                    if keep:
                        store(gates, x + 3 * H, n, a3)
                else:  # a0..a2 are r, z, n
                    kept = load(recurrent, r + 2 * H, n) + load(biases, b + 3 * H + j, n)
                    a2 = tanh(a2 + a0 * kept)
                    carry = state = a2 + a1 * (load(carried, s, LANES) - a2)
                if keep:
                    prefetch(memory, at + ahead)
                    store(gates, x, n, a0)
                    store(gates, x + H, n, a1)
                    store(gates, x + 2 * H, n, a2)
                    store(memory, at, n, kept)
                    store(previous, (direction * tokens + token) * H + j, n, load(hidden, s, LANES))
                store(carried, s, LANES, carry)
                store(hidden, s, LANES, state)
                store(out, at, n, drop(state, mask[0], mask[1], at))


@kernel
def forward(
    N: int,
    H: int,
    G: int,
    rate: float,
    seed: int,
    lengths: Array,
    weights: Array,
    biases: Array,
    initial: Array,
    gates: Array,
    memory: Array,
    previous: Array,
    out: Array,
) -> None:
    """With an empty `memory`, nothing is kept for a backward pass."""
    for task in prange(2 * -(-len(lengths) // ROWS)):
        _forward_task(
            np.intp(task), (N, H, G), (rate, seed), lengths, weights, biases, initial, gates, memory, previous, out
        )


@helper
def _backward_task(
    task: int,
    shape: Shape,
    mask: Mask,
    lengths: Array,
    weights: Array,
    gates: Array,
    memory: Array,
    previous: Array,
    d_out: Array,
    d_biases: Array,
    d_initial: Array,
) -> None:
    N, H, G = shape
    direction, first = task % 2, task // 2 * ROWS
    rows, tokens = min(ROWS, len(lengths) - first), len(lengths) * N
    stride, wide, b = pad_to_lanes(H), pad_to_lanes(G * H), task * 4 * H
    d_hidden = allocate_aligned_zeros(ROWS * stride, d_biases)
    d_carried = allocate_aligned_zeros(ROWS * stride, d_biases)
    d_recurrent = allocate_aligned_zeros(ROWS * wide, gates)
    for row in range(rows):
        for token in range((first + row) * N + lengths[first + row], (first + row + 1) * N):
            clear(gates, (token * 2 + direction) * G * H, G * H)
            clear(memory, (token * 2 + direction) * H, H)

    for step in range(lengths[first : first + rows].max() - 1, -1, -1):
        for row in range(rows):
            length = lengths[first + row]
            if step >= length:
                continue
            token = (first + row) * N + (length - 1 - step if direction else step)
            for j in range(0, H, LANES):
                n, s, r = H - j, row * stride + j, row * wide + j
                at, x = (token * 2 + direction) * H + j, (token * 2 + direction) * G * H + j
                before = (2 * direction - 1) * 2 * H
                for gate in range(G):
                    prefetch(gates, x + gate * H + before * G)
                prefetch(memory, at + 2 * before)
                prefetch(d_out, at + before)
                d_state = drop(load(d_out, at, n), mask[0], mask[1], at) + load(d_hidden, s, LANES)
                a0, a1, a2 = load(gates, x, n), load(gates, x + H, n), load(gates, x + 2 * H, n)
                if G == 4:
                    a3, activation = load(gates, x + 3 * H, n), tanh(load(memory, at, n))
                    d_cell = load(d_carried, s, LANES) + d_state * a3 * (1 - activation * activation)
                    cell_before = load(memory, at + before, n) if step else splat(0)
                    d0 = d_cell * a2 * a0 * (1 - a0)
                    d1 = d_cell * cell_before * a1 * (1 - a1)
                    d2 = d_cell * a0 * (1 - a2 * a2)
                    d3 = d_state * activation * a3 * (1 - a3)
                    store(d_carried, s, LANES, d_cell * a1)
                    store(gates, x + 3 * H, n, d3)
                    store(d_recurrent, r + 2 * H, n, d2)
                    store(d_recurrent, r + 3 * H, n, d3)
                else:
                    d_state += load(d_carried, s, LANES)
                    state_before = load(previous, (direction * tokens + token) * H + j, n)
                    d2 = d_state * (1 - a1) * (1 - a2 * a2)
                    d1 = d_state * (state_before - a2) * a1 * (1 - a1)
                    d0 = d2 * load(memory, at, n) * a0 * (1 - a0)
                    d3 = d2 * a0
                    store(d_carried, s, LANES, d_state * a1)
                    store(memory, at, n, d3)
                    store(d_recurrent, r + 2 * H, n, d3)
                store(gates, x, n, d0)
                store(gates, x + H, n, d1)
                store(gates, x + 2 * H, n, d2)
                store(d_recurrent, r, n, d0)
                store(d_recurrent, r + H, n, d1)
                accumulate(d_biases, b + j, n, d0)
                accumulate(d_biases, b + H + j, n, d1)
                accumulate(d_biases, b + 2 * H + j, n, d2)
                accumulate(d_biases, b + 3 * H + j, n, d3)
        multiply(d_hidden, d_recurrent, weights, direction, rows, G * H, H)

    for row in range(rows):
        for j in range(0, H, LANES):
            direct = load(d_carried, row * stride + j, LANES) if G == 3 else splat(0)
            d_state = load(d_hidden, row * stride + j, LANES) + direct
            store(d_initial, ((first + row) * 2 + direction) * H + j, H - j, d_state)


@kernel
def backward(
    N: int,
    H: int,
    G: int,
    rate: float,
    seed: int,
    lengths: Array,
    weights: Array,
    gates: Array,
    memory: Array,
    previous: Array,
    d_out: Array,
    d_biases: Array,
    d_initial: Array,
) -> None:
    """Overwrites `gates`, and the GRU's `memory`, with their gradients. `d_biases` has one sum per task."""
    for task in prange(2 * -(-len(lengths) // ROWS)):
        _backward_task(
            np.intp(task),
            (N, H, G),
            (rate, seed),
            lengths,
            weights,
            gates,
            memory,
            previous,
            d_out,
            d_biases,
            d_initial,
        )
