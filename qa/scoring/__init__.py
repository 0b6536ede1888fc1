"""Span decoding and the official metrics. No torch."""
