"""Running the stages, and in `dvc_adapter` the only code that depends on the internals of DVC."""
