"""Persistent Triton kernels for the time loops of one bidirectional LSTM or GRU layer.

One program takes ROWS sequences through one direction, and holds their state as a [BLOCK, ROWS] tile, or its
transpose. With RESIDENT it keeps weight_hh on chip for all time steps; otherwise it reads CHUNK columns at a time
from the L2 cache. The input projection and the weight gradients are matrix products outside these kernels.

    gates     [B, N, 2, H, 4]  input projections, overwritten with the activations
    cell      [B, N, 2, H]     the LSTM's cell state before each step
    previous  [B, N, 2, P]     the hidden state before each step, then a 1 that yields the bias gradient

The four values of a unit are adjacent, so that one access moves them. In PyTorch's order, g0..g3 are (input, forget,
candidate, output) for an LSTM and (reset, update, candidate, W_hn·h + b_hn) for a GRU. d0..d3 are the gradients of
their pre-activations. Each step's loads are issued one step early, to hide their latency.
"""

import triton
import triton.language as tl

from qa.backends.cuda.intrinsics import sigmoid, tanh
from qa.backends.cuda.memory import load_quads, load_values, store_quads, store_values

_UNALIGNED = ["weight_ptr", "bias_ih_ptr", "bias_hh_ptr", "lengths_ptr"]  # views into flat buffers


@triton.jit
def _get_tile_indices(ROWS: tl.constexpr, BLOCK: tl.constexpr, TRANSPOSED: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    if TRANSPOSED:
        return rows[None, :], tl.arange(0, BLOCK)[:, None]
    else:
        return rows[:, None], tl.arange(0, BLOCK)[None, :]


@triton.jit
def _get_token_index(rows, lengths, step, N):
    """Index into [B, N, 2]. Steps past a length visit its padding, so that every position is written once."""
    direction = tl.program_id(1)
    return (rows * N + tl.where((direction == 1) & (step < lengths), lengths - 1 - step, step)) * 2 + direction


@triton.jit
def _load_weight(weight_ptr, gate, dtype: tl.constexpr, H: tl.constexpr, BLOCK: tl.constexpr, SWAP: tl.constexpr):
    row, column = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    offsets = column * H + row if SWAP else row * H + column
    return tl.load(weight_ptr + gate * H * H + offsets, (row < H) & (column < H), 0.0).to(dtype)


@triton.jit
def _multiply(state, weight, accumulator, TRANSPOSED: tl.constexpr):
    if TRANSPOSED:
        return tl.dot(weight, state.to(weight.dtype), accumulator)
    else:
        return tl.dot(state.to(weight.dtype), weight, accumulator)


@triton.jit
def _get_chunk_indices(start, CHUNK: tl.constexpr, TRANSPOSED: tl.constexpr):
    """The summed index, shaped for the state's operand and for the weight's."""
    indices = start + tl.arange(0, CHUNK)
    if TRANSPOSED:
        return indices[:, None], indices[None, :]
    else:
        return indices[None, :], indices[:, None]


@triton.jit(do_not_specialize=["B", "N"], do_not_specialize_on_alignment=_UNALIGNED)
def forward_kernel(
    gates_ptr,
    weight_ptr,
    packed_weight_ptr,
    bias_ih_ptr,
    bias_hh_ptr,
    initial_ptr,
    lengths_ptr,
    output_ptr,
    cell_ptr,
    previous_ptr,
    B,
    N,
    H: tl.constexpr,
    P: tl.constexpr,
    GATES: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNK: tl.constexpr,
    RESIDENT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
):
    """`packed_weight_ptr` is [2, GATES, H, P], with zeros past column H. Only the streamed form reads it."""
    dtype: tl.constexpr = gates_ptr.dtype.element_ty
    APPROXIMATE: tl.constexpr = dtype != tl.float32
    rows, units = _get_tile_indices(ROWS, BLOCK, TRANSPOSED)
    direction = tl.program_id(1)
    lengths = tl.load(lengths_ptr + rows, rows < B, 0).to(tl.int32)
    valid = (rows < B) & (units < H)
    if RESIDENT:
        weight_ptr += direction * GATES * H * H
        w0 = _load_weight(weight_ptr, 0, dtype, H, BLOCK, not TRANSPOSED)
        w1 = _load_weight(weight_ptr, 1, dtype, H, BLOCK, not TRANSPOSED)
        w2 = _load_weight(weight_ptr, 2, dtype, H, BLOCK, not TRANSPOSED)
        if GATES == 4:
            w3 = _load_weight(weight_ptr, 3, dtype, H, BLOCK, not TRANSPOSED)
    bias_offsets = direction * GATES * H + units + 0 * rows
    bias_ih, bias_hh = bias_ih_ptr + bias_offsets, bias_hh_ptr + bias_offsets
    b0 = load_values(bias_ih, valid) + load_values(bias_hh, valid)
    b1 = load_values(bias_ih + H, valid) + load_values(bias_hh + H, valid)
    b2, b3 = load_values(bias_ih + 2 * H, valid), load_values(bias_hh + 2 * H, valid)
    if GATES == 4:
        b2 += b3
        b3 = load_values(bias_ih + 3 * H, valid) + load_values(bias_hh + 3 * H, valid)
    _, extra = _get_tile_indices(ROWS, 8, TRANSPOSED)
    for position in range(N):
        extra_pointers = previous_ptr + ((rows * N + position) * 2 + direction) * P + H + extra
        tl.store(extra_pointers, tl.where(extra == 0, 1.0, 0.0), (rows < B) & (H + extra < P))
    hidden = load_values(initial_ptr + (rows * 2 + direction) * H + units, valid)
    cell = tl.zeros_like(hidden)
    pointers = gates_ptr + (_get_token_index(rows, lengths, 0, N) * H + units) * 4
    x0, x1, x2, x3 = load_quads(pointers, valid & (lengths > 0))
    step_count = tl.max(lengths)
    for step in tl.range(step_count, num_stages=1):
        a0, a1, a2, a3 = x0 + b0, x1 + b1, x2 + b2, x3 + b3
        pointers = gates_ptr + (_get_token_index(rows, lengths, step + 1, N) * H + units) * 4
        x0, x1, x2, x3 = load_quads(pointers, valid & (step + 1 < lengths))
        token = _get_token_index(rows, lengths, step, N)
        offsets = token * H + units
        store_values(previous_ptr + token * P + units, hidden, valid)
        if RESIDENT:
            a0, a1 = _multiply(hidden, w0, a0, TRANSPOSED), _multiply(hidden, w1, a1, TRANSPOSED)
            if GATES == 4:
                a2, a3 = _multiply(hidden, w2, a2, TRANSPOSED), _multiply(hidden, w3, a3, TRANSPOSED)
            else:
                a3 = _multiply(hidden, w2, a3, TRANSPOSED)
        else:
            tl.debug_barrier()  # the loop below reads what other threads have stored in `previous`
            for start in range(0, P, CHUNK):
                state_index, weight_index = _get_chunk_indices(start, CHUNK, TRANSPOSED)
                state = tl.load(previous_ptr + token * P + state_index, (rows < B) & (state_index < P), 0.0)
                weights = packed_weight_ptr + (direction * GATES * H + units) * P + weight_index
                mask = (units < H) & (weight_index < P)
                a0 = _multiply(state, tl.load(weights, mask, 0.0), a0, TRANSPOSED)
                a1 = _multiply(state, tl.load(weights + H * P, mask, 0.0), a1, TRANSPOSED)
                if GATES == 4:
                    a2 = _multiply(state, tl.load(weights + 2 * H * P, mask, 0.0), a2, TRANSPOSED)
                a3 = _multiply(state, tl.load(weights + (GATES - 1) * H * P, mask, 0.0), a3, TRANSPOSED)
        g0, g1 = sigmoid(a0, APPROXIMATE), sigmoid(a1, APPROXIMATE)
        if GATES == 4:
            g2, g3 = tanh(a2, APPROXIMATE), sigmoid(a3, APPROXIMATE)
            store_values(cell_ptr + offsets, cell, valid)
            cell = g1 * cell + g0 * g2
            hidden = g3 * tanh(cell, APPROXIMATE)
        else:
            g2, g3 = tanh(a2 + g0 * a3, APPROXIMATE), a3
            hidden = g2 + g1 * (hidden - g2)
        store_quads(gates_ptr + offsets * 4, g0, g1, g2, g3, valid)
        store_values(output_ptr + offsets, tl.where(step < lengths, hidden, 0.0), valid)
    for step in range(step_count, N):
        token = _get_token_index(rows, lengths, step, N)
        tl.store(output_ptr + token * H + units, 0.0, valid)
        tl.store(previous_ptr + token * P + units, 0.0, valid)


@triton.jit
def _load_saved(gates_ptr, state_ptr, grad_output_ptr, token, units, mask, H: tl.constexpr, STRIDE: tl.constexpr):
    x0, x1, x2, x3 = load_quads(gates_ptr + (token * H + units) * 4, mask)
    state = load_values(state_ptr + token * STRIDE + units, mask)
    return x0, x1, x2, x3, state, load_values(grad_output_ptr + token * H + units, mask)


@triton.jit(do_not_specialize=["B", "N"], do_not_specialize_on_alignment=["weight_ptr", "lengths_ptr"])
def backward_kernel(
    gates_ptr,
    weight_ptr,
    packed_weight_ptr,
    lengths_ptr,
    state_ptr,
    grad_output_ptr,
    grad_gates_ptr,
    grad_initial_ptr,
    B,
    N,
    H: tl.constexpr,
    P: tl.constexpr,
    GATES: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNK: tl.constexpr,
    RESIDENT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
):
    """`state_ptr` is `cell` for an LSTM and `previous` for a GRU.

    `packed_weight_ptr` is [2, H, H, 4]: for each input unit, its weights in the layout of `gates`.
    """
    dtype: tl.constexpr = gates_ptr.dtype.element_ty
    STRIDE: tl.constexpr = H if GATES == 4 else P
    rows, units = _get_tile_indices(ROWS, BLOCK, TRANSPOSED)
    direction = tl.program_id(1)
    lengths = tl.load(lengths_ptr + rows, rows < B, 0).to(tl.int32)
    valid = (rows < B) & (units < H)
    if RESIDENT:
        weight_ptr += direction * GATES * H * H
        w0 = _load_weight(weight_ptr, 0, dtype, H, BLOCK, TRANSPOSED)
        w1 = _load_weight(weight_ptr, 1, dtype, H, BLOCK, TRANSPOSED)
        w2 = _load_weight(weight_ptr, 2, dtype, H, BLOCK, TRANSPOSED)
        if GATES == 4:
            w3 = _load_weight(weight_ptr, 3, dtype, H, BLOCK, TRANSPOSED)
    grad_hidden = tl.zeros(valid.shape, tl.float32)
    grad_cell = grad_hidden
    step_count = tl.max(lengths)
    token = _get_token_index(rows, lengths, step_count - 1, N)
    x0, x1, x2, x3, saved_state, grad_output = _load_saved(
        gates_ptr, state_ptr, grad_output_ptr, token, units, valid & (step_count == lengths), H, STRIDE
    )
    for index in tl.range(step_count, num_stages=1):
        step = step_count - 1 - index
        g0, g1, g2, g3 = x0.to(tl.float32), x1.to(tl.float32), x2.to(tl.float32), x3.to(tl.float32)
        state = saved_state.to(tl.float32)
        grad = grad_hidden + grad_output.to(tl.float32)
        next_step = tl.maximum(step - 1, 0)
        token = _get_token_index(rows, lengths, next_step, N)
        x0, x1, x2, x3, saved_state, grad_output = _load_saved(
            gates_ptr, state_ptr, grad_output_ptr, token, units, valid & (next_step < lengths), H, STRIDE
        )
        if GATES == 4:
            cell_activation = tanh(g1 * state + g0 * g2, dtype != tl.float32)
            grad_cell += grad * g3 * (1 - cell_activation * cell_activation)
            d0 = grad_cell * g2 * g0 * (1 - g0)
            d1 = grad_cell * state * g1 * (1 - g1)
            d2 = grad_cell * g0 * (1 - g2 * g2)
            d3 = grad * cell_activation * g3 * (1 - g3)
            grad_cell *= g1
            grad_hidden = tl.zeros_like(grad)
        else:
            d2 = grad * (1 - g1) * (1 - g2 * g2)
            d1 = grad * (state - g2) * g1 * (1 - g1)
            d0 = d2 * g3 * g0 * (1 - g0)
            d3 = d2 * g0
            grad_hidden = grad * g1
        token = _get_token_index(rows, lengths, step, N)
        store_quads(grad_gates_ptr + (token * H + units) * 4, d0, d1, d2, d3, valid)
        if RESIDENT:
            grad_hidden = _multiply(d1, w1, _multiply(d0, w0, grad_hidden, TRANSPOSED), TRANSPOSED)
            if GATES == 4:
                grad_hidden = _multiply(d3, w3, _multiply(d2, w2, grad_hidden, TRANSPOSED), TRANSPOSED)
            else:
                grad_hidden = _multiply(d3, w2, grad_hidden, TRANSPOSED)
        else:
            tl.debug_barrier()  # the loop below reads what other threads have stored in `grad_gates`
            for start in range(0, 4 * H, 4 * CHUNK):
                gate_index, weight_index = _get_chunk_indices(start, 4 * CHUNK, TRANSPOSED)
                chunk = tl.load(grad_gates_ptr + token * (4 * H) + gate_index, (rows < B) & (gate_index < 4 * H), 0.0)
                weights = packed_weight_ptr + (direction * H + units) * (4 * H) + weight_index
                mask = (units < H) & (weight_index < 4 * H)
                grad_hidden = _multiply(chunk, tl.load(weights, mask, 0.0), grad_hidden, TRANSPOSED)
    tl.store(grad_initial_ptr + (rows * 2 + direction) * H + units, grad_hidden, valid)
    for step in range(step_count, N):
        pointers = grad_gates_ptr + (_get_token_index(rows, lengths, step, N) * H + units) * 4
        tl.store(pointers[:, :, None] + tl.arange(0, 4)[None, None, :], 0.0, valid[:, :, None])
