"""One file per optimizer. `optimizer: NAME` in params.yaml selects the `Optimizer` subclass defined in NAME.py."""
