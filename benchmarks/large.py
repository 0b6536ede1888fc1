"""Checks, prepares and trains on a SQuAD file copied many times over, with every passage and question distinct.

python -m benchmarks.large train-v2.0.json VECTORS 1 10
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.answering import measure_command
from qa.data.questions import read_questions
from tests.conftest import keep_only_variants
from tests.pipeline.project import Project

STUDY = keep_only_variants() | {
    "profile": "cpu",
    "studies.mine": {"like": "squad2", "data": {"train": "questions"}, "settings": {"max_steps": 50}},
    "studies.mine.data.dev": {"taken_from": "train", "articles": 4},
    "studies.mine.data.test": {"taken_from": "train", "articles": 4},
    "variants.plain": {"study": "mine"},
}


def write_copies(questions, copies, path):
    """As JSON Lines, which repeats each passage for each of its questions."""
    with path.open("w") as file:
        for copy in range(copies):
            for q in questions:
                answers = {"text": q.answers[:1], "answer_start": q.span[:1] if q.span else []}
                row = {"id": f"{q.id}-{copy}", "title": f"{q.article}-{copy}", "answers": answers}
                print(json.dumps(row | {"context": f"{q.passage} {copy}", "question": f"{q.text} {copy}"}), file=file)


def main(file, vectors, *sizes):
    questions = read_questions(Path(file))
    print("| questions | qa check | preprocess | 50 steps |\n|--:|--:|--:|--:|")
    for copies in map(int, sizes):
        with tempfile.TemporaryDirectory() as scratch:
            files = {"questions": "data/questions.jsonl", "en_core_web_lg": str(Path(vectors).absolute())}
            Project.create(Path(scratch), STUDY | {"files": files})
            with chdir(scratch):
                write_copies(questions, copies, Path(files["questions"]))
                measure_command("-m", "stages.configure")
                steps = ["qa check data/questions.jsonl", "stages.preprocess cpu mine", "stages.train cpu plain 0"]
                figures = [measure_command("-m", *step.split()) for step in steps]
        print(f"| {copies * len(questions):,} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
