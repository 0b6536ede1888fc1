"""The subcommands that use a trained model: `ask`, `predict` and `export`."""

import gc
import json
import logging
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import qa

logger = logging.getLogger(__name__)

_MIN_CHARACTERS_TO_COMPILE = 500_000  # plain PyTorch reads fewer in less time than the kernels take to compile


def _answer_questions(runs: list[str], questions: list[Any]) -> "list[qa.Answer]":
    gc.disable()  # collecting among torch's million objects, on import and on exit, takes most of a second
    model = qa.load(*runs)
    gc.freeze()
    gc.enable()
    from qa import kernels
    from qa.backends.process import tune_process

    tune_process()
    is_short = sum(len(question.passage) for question in questions) < _MIN_CHARACTERS_TO_COMPILE
    with kernels.use_reference_backend() if is_short else nullcontext():
        return model.answer_all(questions)


def run_ask_command(options: Namespace) -> None:
    from qa.data.questions import parse_question
    from qa.data.rows import read_text

    context = read_text(options.context_file) if options.context_file else options.context
    question = parse_question("The question", {"question": options.question, "context": context}, "ignored")
    (answer,) = _answer_questions(options.runs, [question])
    if options.json:
        print(json.dumps(asdict(answer), indent=2))
    elif answer.text:
        print(f"{answer.text}\ncharacters {answer.start} to {answer.end}, confidence {answer.confidence:.2f}")
    else:
        print(f"No answer in this context.\nconfidence {answer.confidence:.2f}")


def run_predict_command(options: Namespace) -> None:
    from qa.data.predictions import check_writable, write_predictions
    from qa.data.questions import read_questions

    questions = read_questions(options.file, "ignored")
    check_writable(options.out, options.file, [question.id for question in questions], options.force)
    answers = _answer_questions(options.runs, questions)
    write_predictions(options.out, {q.id: answer.text for q, answer in zip(questions, answers, strict=True)})
    empty_count = sum(not answer.text for answer in answers)
    logger.info("Wrote %s: %s questions, %s with no answer.", options.out, f"{len(answers):,}", f"{empty_count:,}")


def run_export_command(options: Namespace) -> None:
    from qa.inference.model_loader import find_model

    artifact = find_model(options.model)
    from qa.inference.export import export_model

    export_model(artifact, options.directory)
    print(f"Wrote {options.directory}. Its README.md is the model card.")
