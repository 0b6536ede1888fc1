"""Scripts that time the product. docs/performance.md and docs/gpu.md hold their results."""
