"""`qa sweep`: the stale runs side by side, here or on a Ray cluster, and then the rest of the pipeline."""
