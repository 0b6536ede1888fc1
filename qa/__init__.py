"""A reproducible ablation pipeline for extractive question answering.

`load` gives a trained model. The rest of the package serves the pipeline and the `qa` command.
"""

import os
from typing import TYPE_CHECKING, Any

from qa.errors import UserError

if TYPE_CHECKING:
    from qa.inference.answerer import Answer, Answerer

__all__ = ["Answer", "Answerer", "UserError", "load"]


# Unquoted, the name would make `inspect.signature` fail: it is imported only when it is used.
def load(path: str | os.PathLike[str], *others: str | os.PathLike[str]) -> "Answerer":
    """An exported directory, a run's directory, or in a project a run's name. Several make an ensemble."""
    from qa.inference.model_loader import find_model

    models = [
        find_model(name) for name in (path, *others)
    ]  # before the slow imports, so that a wrong name fails at once
    from qa.inference.answerer import Answerer

    return Answerer(models)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qa' has no attribute {name!r}")
    from qa.inference import answerer

    return getattr(answerer, name)
