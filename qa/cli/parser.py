"""The `qa` command's arguments."""

import argparse
import re
from contextlib import suppress
from pathlib import Path

from qa.cli import compare_command, data_commands, model_commands, study_commands

_RUN = "a run such as baseline-0, a run's directory, or an exported directory"
_LANGUAGE = "a code such as zh or de, for MLQA's normalization (default: en; zh for a script without spaces)"
_JOBS = "runs at a time (default: as many as fit)"
_PROFILE = "by default that of params.yaml; another one runs without DVC"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("qa", description="Tools around the pipeline, which itself runs with `dvc repro`.")
    parser.set_defaults(uses_project_code=True)
    add = parser.add_subparsers(required=True, metavar="COMMAND").add_parser

    init = add("init", help="create a project")
    init.add_argument("directory", type=Path)
    init.set_defaults(run=study_commands.run_init_command, uses_project_code=False)

    check = add("check", help="validate a question-answer file, and count what it holds")
    check.add_argument("file", type=Path)
    check.add_argument("others", type=Path, nargs="*", metavar="other", help="other splits, to count the overlap with")
    check.set_defaults(run=data_commands.run_check_command, uses_project_code=False)

    sweep = add("sweep", help="train the stale runs concurrently, then finish the pipeline")
    _add_selection_arguments(sweep)
    sweep.add_argument("--profile", help=_PROFILE)
    cluster = sweep.add_mutually_exclusive_group()
    cluster.add_argument("--ray", metavar="ADDRESS", help="train on this Ray cluster")
    cluster.add_argument(
        "--slurm",
        type=_parse_sbatch_option,
        nargs="*",
        metavar="OPTION",
        help="train as Slurm jobs, with these options of sbatch, such as partition=gpu gres=gpu:1 time=240",
    )
    sweep.add_argument("--retrain", action="store_true", help="train the selected runs even if they are up to date")
    sweep.set_defaults(run=study_commands.run_sweep_command)

    plan = add("plan", help="say which runs are stale and why, what they will cost, and what the seeds can detect")
    plan.add_argument("--profile", help=_PROFILE)
    plan.add_argument("-j", "--jobs", type=_parse_positive_int, help=_JOBS)
    plan.add_argument("--effect", type=_parse_f1, metavar="F1", help="give the seeds needed to detect this effect")
    plan.add_argument(
        "--seed-sd", type=_parse_f1, metavar="F1", help="test F1's standard deviation (default: the last report's)"
    )
    plan.add_argument("--json", action="store_true", help="print the result as JSON")
    plan.set_defaults(run=study_commands.run_plan_command)

    train = add("train", help="train the stale runs from prepared files, on a host without DVC or spaCy")
    train.add_argument("profile")
    _add_selection_arguments(train)
    train.set_defaults(run=study_commands.run_train_command)

    carry_over = add("carry-over", help="after a refactor, keep the finished runs whose replayed trace is unchanged")
    carry_over.add_argument("revision", help="the git revision whose code trained them")
    carry_over.add_argument("--profile", help=_PROFILE)
    carry_over.set_defaults(run=study_commands.run_carry_over_command)

    drift = add("drift", help="compare the results with the committed baseline; exit 1 on drift")
    drift.add_argument("--accept", action="store_true", help="make the current results the baseline")
    drift.set_defaults(run=study_commands.run_drift_command)

    recompute = add("recompute", help="rebuild a committed report from its records, with no training data")
    recompute.add_argument("profile")
    recompute.add_argument(
        "files", type=Path, nargs="*", metavar="file", help="dev and test files, extra ones too, if you have them"
    )
    recompute.set_defaults(run=study_commands.run_recompute_command)

    ask = add("ask", help="answer one question")
    ask.add_argument("runs", nargs="+", metavar="RUN", help=f"{_RUN}; several make an ensemble")
    ask.add_argument("-q", "--question", required=True)
    context = ask.add_mutually_exclusive_group(required=True)
    context.add_argument("-c", "--context", help="the passage")
    context.add_argument("-f", "--context-file", type=Path, metavar="FILE", help="a text file that holds it")
    ask.add_argument("--json", action="store_true", help="print text, start, end and confidence as JSON")
    ask.set_defaults(run=model_commands.run_ask_command)

    predict = add("predict", help="answer a file of questions")
    predict.add_argument("runs", nargs="+", metavar="RUN", help=f"{_RUN}; several make an ensemble")
    predict.add_argument("file", type=Path, metavar="FILE", help="questions, labelled or not")
    predict.add_argument("-o", "--out", type=Path, required=True, help=".json, or .csv for Id,Predicted")
    predict.add_argument("--force", action="store_true", help="replace OUT even if it is not earlier predictions")
    predict.set_defaults(run=model_commands.run_predict_command)

    score = add("score", help="score predictions as the official SQuAD 2.0 script does")
    score.add_argument("gold", type=Path, help="questions with their answers")
    score.add_argument("predictions", type=Path, help="a JSON object of id → answer, or an Id,Predicted CSV")
    score.add_argument("--language", type=_parse_language, help=_LANGUAGE)
    score.set_defaults(run=data_commands.run_score_command, uses_project_code=False)

    compare = add(
        "compare",
        help="test the difference between two systems' predictions, or two revisions or experiments",
        usage="qa compare [options] (GOLD A B | GOLD A... --vs B... | REVISION [REVISION])",
        description="A and B are each a file, a directory, a pattern or a list with commas: one file per seed. "
        "A revision is git's, a DVC experiment's name, or `workspace`, which is the default for the second.",
    )
    compare.add_argument("inputs", nargs="+", help=argparse.SUPPRESS)
    compare.add_argument("--vs", nargs="+", metavar="B", help="the files of the second side")
    compare.add_argument("--margin", type=_parse_f1, help="of equivalence, in F1 (default: the study's, or 1)")
    compare.add_argument("--language", type=_parse_language, help=_LANGUAGE)
    compare.add_argument("--json", action="store_true", help="print the result as JSON")
    compare.set_defaults(run=compare_command.run_compare_command, uses_project_code=False)

    export = add("export", help="write a run as a directory that works anywhere")
    export.add_argument("model", metavar="RUN", help=_RUN)
    export.add_argument("directory", type=Path, metavar="DIR")
    export.set_defaults(run=model_commands.run_export_command)

    bench = add("bench", help="measure speed on this machine")
    train = bench.add_subparsers(required=True, metavar="WHAT").add_parser("train", help="whole training steps")
    train.add_argument("file", type=Path, help="a SQuAD file")
    train.add_argument("--variant", default="baseline", help="of params.yaml, with the paper profile's settings")
    train.add_argument("--batches", type=_parse_positive_int, default=40, help="how many to time (default: 40)")
    train.set_defaults(run=study_commands.run_bench_command)
    return parser


def _add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--jobs", type=_parse_positive_int, help=_JOBS)
    for name, parse, values in (
        ("variants", _parse_names, "names or patterns"),
        ("seeds", _parse_seeds, "from params.yaml"),
    ):
        parser.add_argument(
            f"--{name}", type=parse, nargs="+", action="extend", default=[], help=f"only these: {values}"
        )


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("should be a whole number of at least 1")
    return int(text)


def _parse_f1(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 100:
            return float(text)
    raise argparse.ArgumentTypeError("should be a number above 0 and at most 100")


def _parse_sbatch_option(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([a-z][a-z_-]+)(?:=([^\r\n]+))?", text)):
        raise argparse.ArgumentTypeError("should be a long option of sbatch without its dashes, such as time=240")
    name, value = match[1].replace("_", "-"), match[2] or ""
    if name in ("job-name", "array", "wrap", "chdir"):
        raise argparse.ArgumentTypeError(f"the sweep sets `{name}` itself")
    if name == "cpus-per-task":
        _parse_positive_int(value)
    return name, value


def _parse_language(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{2,3}", text):
        raise argparse.ArgumentTypeError("should be a code of two or three letters, such as zh")
    return text.lower()


def _parse_names(text: str) -> list[str]:
    return text.replace(",", " ").split() or [text]


def _parse_seeds(text: str) -> list[int]:
    if not all(map(str.isdecimal, _parse_names(text))):
        raise argparse.ArgumentTypeError("should be whole numbers")
    return list(map(int, _parse_names(text)))
