"""The subcommands that read question files: `check` and `score`."""

import gc
import json
import logging
from argparse import Namespace
from typing import Any

logger = logging.getLogger(__name__)


def run_check_command(options: Namespace) -> None:
    from qa.data.questions import count_questions, read_questions
    from qa.data.splits import count_shared_passage_questions
    from qa.scoring.files import infer_language

    gc.disable()  # many small objects are allocated, and none is garbage
    questions = read_questions(options.file, "optional")
    unlabelled_ids = [question.id for question in questions if question.answers is None]
    summary: dict[str, Any] = count_questions(questions) | {"unlabelled": len(unlabelled_ids)}
    summary["longest_passage_characters"] = max(len(question.passage) for question in questions)
    summary["repaired_ids"] = [question.id for question in questions if question.repaired_offsets]
    if options.others:
        summary["questions_on_passages_of"] = {
            str(path): count_shared_passage_questions(questions, read_questions(path, "ignored"))
            for path in options.others
        }
    if not any(question.answers for question in questions):
        logger.warning(
            "No question of %s has an answer, so it suits `qa predict` but not training or scoring.", options.file
        )
    infer_language(options.file, questions)
    print(json.dumps(summary, indent=2))


def run_score_command(options: Namespace) -> None:
    from qa.scoring.files import infer_language, read_answers, read_gold_questions
    from qa.scoring.squad import compute_official_scores

    questions = read_gold_questions(options.gold)
    answers, golds = read_answers(options.predictions, [q.id for q in questions]), [q.answers or () for q in questions]
    scores = compute_official_scores(answers, golds, options.language or infer_language(options.gold, questions))
    print(json.dumps(scores, indent=2))
