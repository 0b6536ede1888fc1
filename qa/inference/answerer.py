"""Answering questions with one trained model, or with an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np
from safetensors import SafetensorError

from qa import kernels
from qa.backends.device import select_device
from qa.data.questions import Question, parse_question
from qa.data.tokens import TokenizedText, tokenize_questions
from qa.data.vector_table import VectorTable
from qa.data.vectors import generate_vectors
from qa.data.vocabulary import Vocabulary
from qa.errors import UserError
from qa.inference.model_loader import ModelArtifact
from qa.inference.predictor import Predictor
from qa.inference.verification import ExpectedOutput, verify_outputs
from qa.model.inputs import DeviceBatchLoader
from qa.runs.record import WEIGHTS
from qa.scoring.ensemble import ensemble_predictions
from qa.scoring.predictions import Predictions
from qa.training.weights import load_weights


@dataclass(frozen=True)
class Answer:
    """`context[start:end]` is the text. With no answer the text is empty, and both offsets are None."""

    text: str
    start: int | None
    end: int | None
    confidence: float  # from 0 to 1, and not calibrated: the span's probability, or that of none against the best span


class LoadedModel:
    """One stored model, checked against its expected outputs."""

    def __init__(self, artifact: ModelArtifact) -> None:
        config, self.threshold = artifact.config, artifact.threshold
        self._span_limit, self._lookup_vectors = artifact.record.get_span_limit(), generate_vectors
        if directory := artifact.get_vectors_directory():
            try:
                self._lookup_vectors = VectorTable.load(directory).lookup_vectors
            except (SafetensorError, ValueError) as error:
                raise UserError(f"The word vectors in {directory} are damaged ({error}).") from error
        self._context = select_device("cpu" if config.recipe.device == "cpu" else "auto", "float32")
        model, vocabulary = load_weights(artifact.directory / WEIGHTS, config.model, self._lookup_vectors(["a"]).size)
        self._model, self.vocabulary = model.to(self._context.device), Vocabulary(**vocabulary)
        self.tokenization = self.vocabulary.lowercase, self.vocabulary.language
        if expected := artifact.get_expected_outputs():
            actual = self.compute_outputs([(output.question, output.context) for output in expected])
            verify_outputs(artifact.directory, expected, actual)

    def predict(self, text: TokenizedText) -> Predictions:
        corpus = self.vocabulary.build_corpus(text, self._lookup_vectors(text.real_words))
        loader = DeviceBatchLoader(corpus, self._context.device)
        return Predictor(self._model, loader, self._context, self._span_limit).predict(text.examples)[0]

    def compute_outputs(self, inputs: Sequence[tuple[str, str]]) -> list[ExpectedOutput]:
        """`inputs` are pairs of a question and its context."""
        questions = [Question("", "", context, question, None) for question, context in inputs]
        with kernels.use_reference_backend():  # it needs no compilation
            predictions = self.predict(tokenize_questions(questions, *self.tokenization))
        return [ExpectedOutput.from_predictions(*pair, predictions, index) for index, pair in enumerate(inputs)]


class Answerer:
    """What `qa.load` returns."""

    def __init__(self, models: Sequence[ModelArtifact]) -> None:
        self._members = list(map(LoadedModel, models))

    @overload
    def answer(self, question: str, context: str) -> Answer: ...  # type: ignore[overload-overlap]

    @overload
    def answer(self, question: Sequence[str], context: str | Sequence[str]) -> list[Answer]: ...

    def answer(self, question: str | Sequence[str], context: str | Sequence[str]) -> Answer | list[Answer]:
        """One question, or many: on one context, or each on its own. Raises `qa.UserError` for unusable text."""
        if isinstance(question, str):
            row = {"id": 0, "title": "-", "question": question, "context": context}
            return self.answer_all([parse_question("The question", row, "ignored")])[0]
        contexts = [context] * len(question) if isinstance(context, str) else context
        if len(contexts) != len(question):
            raise UserError(f"There are {len(question)} questions and {len(contexts)} contexts. Give one, or one each.")
        rows = ({"id": 0, "title": "-", "question": q, "context": c} for q, c in zip(question, contexts, strict=True))
        return self.answer_all([parse_question(f"Question {n}", row, "ignored") for n, row in enumerate(rows)])

    def answer_all(self, questions: Sequence[Question]) -> list[Answer]:
        if not questions:
            return []
        texts = {key: tokenize_questions(questions, *key) for key in {member.tokenization for member in self._members}}
        # With its threshold subtracted from its null scores, a member abstains where its margin is above zero.
        parts = [m.predict(texts[m.tokenization]).apply_threshold(m.threshold) for m in self._members]
        predictions = parts[0] if len(parts) == 1 else ensemble_predictions(parts)
        spans = predictions.get_spans("joint").tolist()
        confidences = np.exp(predictions.scores[:, 0]).tolist()
        null_confidences = np.exp(-np.logaddexp(0, -predictions.margins)).tolist()
        return [
            Answer("", None, None, none) if margin > 0 else Answer(q.passage[start:end], start, end, p)
            for q, (start, end), margin, p, none in zip(
                questions, spans, predictions.margins, confidences, null_confidences, strict=True
            )
        ]
