"""Activation functions shared by the Triton kernels."""

import triton
import triton.language as tl


@triton.jit
def tanh(x, APPROXIMATE: tl.constexpr):
    """The hardware's approximation has a relative error of 2⁻¹¹, which is below the rounding error of bfloat16."""
    if APPROXIMATE:
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    else:
        return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def sigmoid(x, APPROXIMATE: tl.constexpr):
    return 0.5 + 0.5 * tanh(0.5 * x, APPROXIMATE)
