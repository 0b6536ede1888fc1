"""Times whole training steps on real examples with the `paper` profile's settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qa.backends.device import select_run_device
from qa.backends.process import get_peak_memory_mb, tune_process
from qa.bench.timing import sample_batches, time_steps
from qa.config.data import DataConfig
from qa.config.params import read_params, validate_choice
from qa.config.resolve import resolve_plan
from qa.config.run import RunConfig
from qa.data.batches import plan_epoch_batches
from qa.data.prepared import Corpus
from qa.data.questions import Question, read_questions
from qa.data.tokens import tokenize_questions
from qa.data.vocabulary import Vocabulary
from qa.paths import PARAMS
from qa.training.trainer import Trainer

PROFILE = "paper"


@dataclass(frozen=True)
class Workload:
    questions: list[Question]
    corpus: Corpus
    examples: np.ndarray


def load_paper_config(variant: str) -> tuple[RunConfig, DataConfig]:
    plan = resolve_plan(read_params(PARAMS), PROFILE)
    config = plan.runs[validate_choice("--variant", variant, plan.runs, "variant")]
    data = plan.data[config.study]
    assert data is not None
    return config, data


def load_workload(path: Path, data: DataConfig, unanswerable: bool) -> Workload:
    """The file's questions, with random vectors of the size in the name of the study's GloVe file."""
    questions = [question for question in read_questions(path) if unanswerable or question.answers]
    text = tokenize_questions(questions, data.lowercase, data.language)
    size = 100 if "vectors" not in data.sources or "100d" in (data.sources["vectors"].member or "") else 300
    vectors = np.random.default_rng(0).standard_normal((len(text.real_words), size), np.float32) * np.float32(0.4)
    vocabulary = Vocabulary.from_training_data(text, len(questions), data)
    return Workload(questions, vocabulary.build_corpus(text, vectors), text.examples)


def time_training(config: RunConfig, workload: Workload, batch_count: int) -> dict[str, Any]:
    tune_process()
    recipe = config.recipe
    with select_run_device(config).activate() as context:
        trainer = Trainer(config, workload.corpus, workload.examples, 0, context)
        batches = sample_batches(plan_epoch_batches(trainer.examples, recipe, 0, 0), batch_count)
        on_gpu = context.device.type == "cuda"
        time_steps(trainer, batches if on_gpu else batches[:3])  # a GPU captures a graph for each shape
        seconds = time_steps(trainer, batches)
    result = {
        "examples_per_second": round(sum(map(len, batches)) / seconds, 1),
        "peak_memory_mb": get_peak_memory_mb(),
        "batches": batch_count,
        "batch_size": recipe.batch_size,
        "mean_passage_tokens": round(float(np.concatenate(batches)["passage_length"].mean()), 1),
        "parameters": trainer.optimizer.weights.numel(),
    }
    if on_gpu:
        result["peak_gpu_memory_mb"] = round(torch.cuda.max_memory_allocated() / 2**20)
    return result | context.describe_hardware().model_dump()


def benchmark_training(path: Path, variant: str, batch_count: int) -> dict[str, Any]:
    config, data = load_paper_config(variant)
    return {"variant": variant} | time_training(config, load_workload(path, data, config.model.null_token), batch_count)
