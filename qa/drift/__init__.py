"""The gate that fails when results move away from a committed baseline."""
