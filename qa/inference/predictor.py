"""Running a model over questions, in batches, and over long passages in overlapping windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from qa.backends.context import DeviceContext
from qa.data.batches import make_batch, plan_evaluation_batches
from qa.errors import DivergenceError
from qa.inference.decoding import TokenSpans, decode_spans
from qa.model.inputs import DeviceBatchLoader
from qa.model.reader import Reader
from qa.scoring.predictions import IMPOSSIBLE, Predictions

MAX_UNSPLIT_TOKENS = 1000  # a passage up to this long is read in one piece; SQuAD's all are
WINDOW_TOKENS, WINDOW_MARGIN = 400, 50  # a window scores its tokens except for a margin at each inner edge


@dataclass(frozen=True)
class Predictor:
    model: Reader
    loader: DeviceBatchLoader
    context: DeviceContext
    max_span_tokens: int
    force_float32: bool = False

    def to_float32(self) -> Self:
        """For stored predictions: with bfloat16's rounding, near ties would depend on the batch and the device."""
        return replace(self, force_float32=True)

    def predict(self, examples: np.ndarray) -> tuple[Predictions, float]:
        """Return the predictions in the order of `examples`, and the mean loss. It waits for the device once."""
        null_token, decoded, order, finite, answer_log_probs = self.model.config.null_token, [], [], [], []
        for indices, log_probs in self.iterate_log_probs(examples):
            decoded.append(decode_spans(log_probs, null_token, self.max_span_tokens))
            order.append(indices)
            finite.append(log_probs.isfinite().all())
            answers = np.stack([examples["start"][indices], examples["end"][indices]], 1).astype(np.int64) + null_token
            targets = self.context.send_arrays({"answers": answers})["answers"]
            answer_log_probs.append(log_probs.gather(2, targets.clamp(min=0)[..., None])[..., 0] * (targets >= 0))
        self.context.synchronize()
        if not torch.stack(finite).all():
            raise DivergenceError("The model's outputs are not finite: training diverged. Lower `learning_rate`.")
        inverse = torch.from_numpy(np.concatenate(order).argsort())
        spans = TokenSpans(*(torch.cat(parts).cpu()[inverse] for parts in zip(*decoded, strict=True)))
        loss = -float(torch.cat(answer_log_probs).cpu().double().sum()) / len(examples)
        return spans.to_predictions(self.loader.corpus.offsets, examples["passage"]), loss

    def iterate_log_probs(self, examples: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield indices into `examples`, with their log-probabilities [B, 2, N] on the device."""
        is_long = examples["passage_length"] > MAX_UNSPLIT_TOKENS
        unsplit = np.flatnonzero(~is_long)
        for indices in plan_evaluation_batches(examples[unsplit], self.context.evaluation_sizing):
            yield unsplit[indices], self._run_model(examples[unsplit[indices]])
        for index in np.flatnonzero(is_long):
            yield np.array([index]), self._merge_window_log_probs(examples[index : index + 1])[None]

    def _run_model(self, examples: np.ndarray) -> Tensor:
        context, was_training = self.context, self.model.training
        batch = make_batch(self.loader.corpus, examples, self.model.config.null_token, True, context.evaluation_sizing)
        try:
            with torch.inference_mode(), context.configure_kernels(), context.autocast(not self.force_float32):
                return self.model.eval()(self.loader.load_inputs(context.send_arrays(batch.to_arrays())))
        finally:
            self.model.train(was_training)

    def _merge_window_log_probs(self, example: np.ndarray) -> Tensor:
        """Return one distribution [2, N] over a long passage.

        Each window's scores are taken relative to its null token, or without one to their mean, and then all windows
        share one softmax.
        """
        length, null = int(example["passage_length"][0]), int(self.model.config.null_token)
        starts = np.minimum(
            range(0, length - 2 * WINDOW_MARGIN, WINDOW_TOKENS - 2 * WINDOW_MARGIN), length - WINDOW_TOKENS
        )
        windows = np.repeat(example, len(starts))
        windows["passage"] += starts
        windows["passage_length"] = WINDOW_TOKENS
        scores = torch.full((2, length + null), IMPOSSIBLE, device=self.context.device)
        scores[:, :null] = 0
        for indices in plan_evaluation_batches(windows, self.context.evaluation_sizing):
            log_probs = self._run_model(windows[indices])
            relative = log_probs[..., null : null + WINDOW_TOKENS]
            relative = relative - (log_probs[..., :1] if null else relative.mean(2, keepdim=True))
            for start, window in zip(starts[indices].tolist(), relative, strict=True):
                skip = WINDOW_MARGIN if start else 0  # the next window overwrites the other margin
                scores[:, null + start + skip : null + start + WINDOW_TOKENS] = window[:, skip:]
        return scores.log_softmax(1)
