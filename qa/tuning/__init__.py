"""Hyperparameter search with Optuna, on dev alone."""
