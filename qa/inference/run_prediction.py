"""Predicting prepared test sets from a run's stored weights. It needs no spaCy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qa.backends.device import select_device
from qa.backends.process import tune_process
from qa.data.prepared import PreparedDataset
from qa.inference.predictor import Predictor
from qa.model.inputs import DeviceBatchLoader
from qa.runs.predictions import get_test_predictions_path, save_test_predictions
from qa.runs.record import RunRecord
from qa.training.weights import load_weights


def predict_tests(weights: Path, record: RunRecord, tests: Mapping[str, PreparedDataset], directory: Path) -> None:
    """Write each test set's predictions to `directory`."""
    tune_process()
    with select_device("cpu" if record.config.recipe.device == "cpu" else "auto", "float32").activate() as context:
        for name, data in tests.items():
            model = load_weights(weights, record.config.model, data.corpus.vectors.shape[1])[0].to(context.device)
            predictor = Predictor(
                model, DeviceBatchLoader(data.corpus, context.device), context, record.get_span_limit()
            )
            predictions, _ = predictor.predict(data.get_split("test").examples)
            if name != "test":  # only ensembles read the other spans, and git keeps these files
                predictions = replace(predictions, spans=predictions.spans[:, :1], scores=predictions.scores[:, :1])
            save_test_predictions(get_test_predictions_path(directory, name), predictions, record, data.summary)
