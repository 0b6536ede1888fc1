"""The CPU back end: fused Numba kernels with hand-derived gradients."""
