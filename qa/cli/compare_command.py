"""The `compare` subcommand."""

import gc
import json
from argparse import Namespace
from itertools import groupby
from pathlib import Path
from typing import Any

from qa.errors import UserError

_USAGE = "Give GOLD A B for prediction files, GOLD A... --vs B... for several a side, or two revisions."


def run_compare_command(options: Namespace) -> None:
    gc.disable()  # many small objects are allocated, and none is garbage
    first, *others = options.inputs
    if options.vs and others:
        _compare_files(options, Path(first), [others, options.vs])
    elif len(others) == 2:
        _compare_files(options, Path(first), [[others[0]], [others[1]]])
    elif len(others) < 2 and not options.vs:
        _compare_revisions(options, first, *others)
    else:
        raise UserError(_USAGE)


def _compare_files(options: Namespace, gold: Path, arguments: list[list[str]]) -> None:
    from qa.compare.files import compare_files, expand_paths
    from qa.config.grid import DEFAULT_MARGIN

    sides = [[path for argument in side for path in expand_paths(argument)] for side in arguments]
    result = compare_files(gold, sides, options.language, options.margin or DEFAULT_MARGIN)
    if options.json:
        print(json.dumps(result, indent=2))
        return
    for side in "ab":
        count = result[f"files_{side}"]
        print(f"{side.upper()}: {result[f'f1_{side}']:.2f} F1{f', the mean of {count} files' * (count > 1)}")
    print(
        f"B − A: {result['difference']:+.2f} F1, 95% CI {result['low']:+.2f} to {result['high']:+.2f}, "
        f"p = {result['p_value']:.2g}: {result['verdict']}\n{result['note']}"
    )


def _compare_revisions(options: Namespace, before: str, after: str | None = None) -> None:
    from qa.compare.revisions import IDENTICAL, WORKSPACE, compare_revisions

    after = after or WORKSPACE
    rows = compare_revisions(before, after, options.margin)
    if options.json:
        print(json.dumps(rows, indent=2))
        return
    print(f"A is {before}, and B is {after}. Choose settings on dev. Verdicts are corrected within each table.")
    for (study, split), group in groupby(rows, lambda row: (row["study"], row["split"])):
        members = list(group)
        changed = [row for row in members if row["verdict"] != IDENTICAL]
        label = " (synthetic data)" * members[0]["synthetic"]
        print(f"\n{study}, {split} F1{label}: {len(members) - len(changed)} of {len(members)} variants are identical")
        if changed:
            width = max(len(row["variant"]) for row in [*changed, {"variant": "variant"}])
            print(f"{'variant':{width}} {'A':>6} {'B':>6} {'B − A':>6} {'95% CI':>15} {'adj. p':>7}  verdict")
            print("\n".join(f"{row['variant']:{width}} {_format_cells(row)}  {row['verdict']}" for row in changed))


def _format_cells(row: dict[str, Any]) -> str:
    scores = "{f1_a:6.2f} {f1_b:6.2f} {difference:+6.2f}".format(**row) if "difference" in row else ""
    interval = "{ci_low:+.2f} to {ci_high:+.2f}".format(**row) if "ci_low" in row else ""
    p_value = "{adjusted_p_value:.2g}".format(**row) if "ci_low" in row else ""
    return f"{scores:20} {interval:>15} {p_value:>7}"
