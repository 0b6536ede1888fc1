"""Sources, readers, tokens and spans, vectors, batches and the demo corpus."""
