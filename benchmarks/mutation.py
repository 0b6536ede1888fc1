"""Measures how many of cosmic-ray's mutants the drift gate catches, among those that change a reported number.

    pip install cosmic-ray && python -m benchmarks.mutation --count 70

Whether a mutant changes a number is decided on a small project that shares no data, seed or recipe with the gate's
reference study. Mutants that crash that project are not counted. The gate's score tolerances are not used.
"""

import argparse
import ast
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from tests.forking import run_forked

ROOT = Path(__file__).parents[1]
AREAS = {
    "training": ["training/**/*.py", "data/batches.py", "inference/decoding.py"],
    "scoring": ["scoring/**/*.py"],
    "splits": ["data/splits.py"],
    "analysis": ["analysis/*.py"],
    "tables": ["report/tables.py", "report/columns.py", "report/findings.py"],
}
ORACLE = "from benchmarks.mutation_project import print_reported_numbers as run; run()"
GATE = "from benchmarks.mutation_project import exit_on_drift as run; run()"


def list_mutants(path):
    """Yield an operator, an occurrence and a line for each mutant that is outside the type annotations."""
    nodes, tree = list(ast_nodes(get_ast(path.read_text()))), ast.parse(path.read_bytes())
    annotations = [getattr(node, key, None) for node in ast.walk(tree) for key in ("annotation", "returns")]
    excluded = [((a.lineno, a.col_offset), (a.end_lineno, a.end_col_offset)) for a in annotations if a]
    for name in sorted(plugins.operator_names()):
        operator = plugins.get_operator(name)
        if not operator.arguments():
            starts = (start for node in nodes for start, _ in operator().mutation_positions(node))
            for occurrence, start in enumerate(starts):
                if not any(first <= start < last for first, last in excluded):
                    yield name, occurrence, start[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=70, help="of mutants that change a number")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--areas", nargs="+", choices=AREAS, default=AREAS)
    options, outcomes = parser.parse_args(), Counter()
    files = {path: area for area in options.areas for p in AREAS[area] for path in sorted(ROOT.glob(f"qa/{p}"))}
    mutants = [(path, *mutant) for path in files for mutant in list_mutants(path)]
    random.Random(options.seed).shuffle(mutants)
    with tempfile.TemporaryDirectory() as scratch:
        clean, mutated = Path(scratch, "clean"), Path(scratch, "mutated")
        for name in ("qa", "stages"):
            shutil.copytree(ROOT / name, clean / name)
        status, output = run_forked(clean, "from benchmarks.mutation_project import create_project as run; run()", 900)
        assert not status, (status, output)
        expected = run_forked(clean, ORACLE)
        assert not expected[0] and run_forked(clean, GATE)[0] == 0, expected
        for path, operator, occurrence, line in mutants:
            shutil.rmtree(mutated, ignore_errors=True)
            shutil.copytree(clean, mutated)
            source = mutate_code(path.read_text(), plugins.get_operator(operator)(), occurrence)
            (mutated / path.relative_to(ROOT)).write_text(source)
            actual = run_forked(mutated, ORACLE, 60)
            if actual[0] != 0 or actual == expected:
                outcome = "unchanged" if actual == expected else "crashed"
            else:
                outcome = "missed" if run_forked(mutated, GATE, 120)[0] == 0 else "caught"
                outcomes[f"{files[path]} {outcome}"] += 1
            outcomes[outcome] += 1
            print(f"{outcome} {path.relative_to(ROOT)}:{line} {operator}", flush=True)
            if outcomes["caught"] + outcomes["missed"] == options.count:
                break
    print(f"Sampled from {len(mutants)} mutants: {dict(sorted(outcomes.items()))}")


if __name__ == "__main__":
    main()
