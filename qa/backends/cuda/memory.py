"""Global loads and stores that keep a tile in the tensor cores' register layout.

`tl.load` and `tl.store` convert a tile to a coalesced layout through shared memory, at two barriers each, which would
dominate a recurrent step. Elementwise assembly accepts any layout. Triton's interpreter cannot run assembly, so there
these functions are the plain operations.
"""

import triton
import triton.language as tl

_INTERPRET = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def load_values(pointers, mask):
    """bfloat16 or float32, and zero where `mask` is false."""
    if _INTERPRET:
        return tl.load(pointers, mask, 0.0)
    elif pointers.dtype.element_ty == tl.float32:
        return tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.ne.b32 p, $2, 0; mov.b32 $0, 0; @p ld.global.b32 $0, [$1]; }",
            "=f,l,r", (pointers.to(tl.int64), mask.to(tl.int32)), tl.float32, True, 1,
        )  # fmt: skip
    else:
        return tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.ne.b32 p, $2, 0; mov.b16 $0, 0; @p ld.global.b16 $0, [$1]; }",
            "=h,l,r", (pointers.to(tl.int64), mask.to(tl.int32)), tl.bfloat16, True, 1,
        )  # fmt: skip


@triton.jit
def store_values(pointers, values, mask):
    """As bfloat16."""
    if _INTERPRET:
        tl.store(pointers, values, mask)
    else:
        tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.ne.b32 p, $2, 0; @p st.global.b16 [$1], $3; }",
            "=r,l,r,h", (pointers.to(tl.int64), mask.to(tl.int32), values.to(tl.bfloat16)), tl.int32, False, 1,
        )  # fmt: skip


@triton.jit
def load_quads(pointers, mask):
    """Four adjacent bfloat16 values at each pointer, as four tiles. Zero where `mask` is false."""
    if _INTERPRET:
        return (
            tl.load(pointers, mask, 0.0),
            tl.load(pointers + 1, mask, 0.0),
            tl.load(pointers + 2, mask, 0.0),
            tl.load(pointers + 3, mask, 0.0),
        )
    else:
        return tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.ne.b32 p, $5, 0; mov.b16 $0, 0; mov.b16 $1, 0; mov.b16 $2, 0; mov.b16 $3, 0;"
            " @p ld.global.v4.b16 {$0, $1, $2, $3}, [$4]; }",
            "=h,=h,=h,=h,l,r", (pointers.to(tl.int64), mask.to(tl.int32)),
            (tl.bfloat16, tl.bfloat16, tl.bfloat16, tl.bfloat16), True, 1,
        )  # fmt: skip


@triton.jit
def store_quads(pointers, v0, v1, v2, v3, mask):
    """Four float32 tiles, as four adjacent bfloat16 values at each pointer."""
    if _INTERPRET:
        tl.store(pointers, v0, mask)
        tl.store(pointers + 1, v1, mask)
        tl.store(pointers + 2, v2, mask)
        tl.store(pointers + 3, v3, mask)
    else:
        tl.inline_asm_elementwise(
            "{ .reg .pred p; .reg .b32 low, high; setp.ne.b32 p, $2, 0; cvt.rn.bf16x2.f32 low, $4, $3;"
            " cvt.rn.bf16x2.f32 high, $6, $5; @p st.global.v2.b32 [$1], {low, high}; }",
            "=r,l,r,f,f,f,f", (pointers.to(tl.int64), mask.to(tl.int32), v0, v1, v2, v3), tl.int32, False, 1,
        )  # fmt: skip
