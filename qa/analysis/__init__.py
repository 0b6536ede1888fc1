"""Thresholds, breakdowns, ensembles and statistics, from run records alone. No torch."""
