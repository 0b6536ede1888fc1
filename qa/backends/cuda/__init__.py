"""The CUDA back end: Triton kernels, CUDA graphs, and one stream per run."""
