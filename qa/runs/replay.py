"""Short training runs under two versions of the code, to show that they compute the same.

Both versions are driven through their stages and stored files alone, so they need share no internal interface.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from qa.config.grid import Evaluation, Grid, Study, Variant
from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.files import write_json
from qa.paths import ProjectPaths
from qa.runs.record import PREDICTIONS, WEIGHTS

_TRAINING_EXAMPLES, _SCORED_EXAMPLES = 40, 12
_RECIPE = {"batch_size": 8, "epochs": 3, "max_steps": None, "evaluations_per_epoch": 1}  # crosses epochs, and selects
_SCORE_TOLERANCE = 2e-4  # curve points are rounded to four decimals
_RUN_STAGES = """
import json, runpy, sys
for sys.argv in json.loads(sys.argv[1]):
    try:
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            raise
"""


@dataclass(frozen=True)
class ReplayProject:
    """A temporary project that runs the code in `source_root` on the profile's prepared data."""

    source_root: Path
    directory: Path
    grid: Grid

    def compute_fingerprints(self, configs: Mapping[str, RunConfig]) -> dict[str, str]:
        """Return what this code takes for each variant's fingerprint."""
        paths = self._write_configs(configs)
        for study in self.grid.studies:
            (self.directory / paths.get_prepared_directory(study)).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / paths.get_prepared_directory(study)).symlink_to(
                paths.get_prepared_directory(study).resolve()
            )
        self._run_stages([["stages.fingerprint", self.grid.profile]])
        names = {variant: paths.get_run_directory(variant, self.grid.seeds[0]).name for variant in configs}
        return {
            v: (self.directory / paths.get_fingerprint_path(name)).read_text().split()[0] for v, name in names.items()
        }

    def train_short_runs(self, configs: Mapping[str, RunConfig]) -> dict[str, Path]:
        """Return the directory of each variant's run."""
        short = {n: c.model_copy(update={"recipe": c.recipe.model_copy(update=_RECIPE)}) for n, c in configs.items()}
        paths, seed = self._write_configs(short), self.grid.seeds[0]
        for study in self.grid.studies:
            _write_subset(
                PreparedDataset(paths.get_prepared_directory(study)),
                self.directory / paths.get_prepared_directory(study),
            )
        self._run_stages(["stages.train", self.grid.profile, variant, str(seed)] for variant in configs)
        outputs = {path.parent.name: path.parent for path in (self.directory / paths.data).glob(f"*/*/{WEIGHTS}")}
        return {variant: outputs[paths.get_run_directory(variant, seed).name] for variant in configs}

    def _write_configs(self, configs: Mapping[str, RunConfig]) -> ProjectPaths:
        paths = ProjectPaths(self.grid.profile)
        grid = Grid(  # only what training reads, since older code refuses keys that it does not know
            profile=self.grid.profile,
            seeds=self.grid.seeds,
            studies={name: Study(title=name, baseline="", departures={}) for name in self.grid.studies},
            variants={name: Variant(study=config.study, parent=None) for name, config in configs.items()},
            left_out=[],
            claims=[],
            evaluation=Evaluation(),
        )
        write_json(self.directory / paths.grid, grid.model_dump(mode="json"))
        for variant, config in configs.items():
            write_json(self.directory / paths.get_variant_config_path(variant), config.model_dump(mode="json"))
        return paths

    def _run_stages(self, commands: Iterable[list[str]]) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DVC_")}
        environment |= {"PYTHONPATH": str(self.source_root), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-c", _RUN_STAGES, json.dumps(list(commands))]
        process = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        if process.returncode:
            last_lines = "\n".join(process.stderr.splitlines()[-5:])
            raise UserError(
                f"The replay failed under the code in {self.source_root}. No run was changed.\n{last_lines}"
            )


def _write_subset(data: PreparedDataset, directory: Path) -> None:
    """The same corpus, with a few evenly spaced questions of each split."""

    def sample_indices(count: int, limit: int) -> list[int]:
        return list(range(0, count, -(-count // limit)))

    directory.mkdir(parents=True)
    for path in data.directory.glob("*.npy"):
        if path.name != "examples.npy":
            (directory / path.name).symlink_to(path.resolve())
    parts, splits = [data.train[sample_indices(len(data.train), _TRAINING_EXAMPLES)]], {}
    for name, columns in data.text["splits"].items():
        indices, first_row = sample_indices(len(columns["rows"]), _SCORED_EXAMPLES), sum(map(len, parts))
        parts.append(data.get_split(name).examples[indices])
        splits[name] = {key: [values[index] for index in indices] for key, values in columns.items()}
        splits[name]["rows"] = list(range(first_row, first_row + len(indices)))
    np.save(directory / "examples.npy", np.concatenate(parts))
    write_json(directory / "text.json", data.text | {"splits": splits}, indent=None)
    train = data.summary.splits["train"].model_copy(update={"questions": len(parts[0])})
    data.summary.model_copy(update={"splits": data.summary.splits | {"train": train}}).write_file(
        directory / "summary.json"
    )


def find_trace_difference(before: Path, after: Path) -> str | None:
    """Compare two runs' directories. Weights and predictions must be bit-identical, though tensors may be renamed."""
    weights = [sorted(tensor.tobytes() for tensor in load_file(run / WEIGHTS).values()) for run in (before, after)]
    if weights[0] != weights[1]:
        return "the trained weights differ"
    with np.load(before / PREDICTIONS) as expected, np.load(after / PREDICTIONS) as actual:
        if not all(np.array_equal(expected[key], actual[key]) for key in expected):
            return "the predictions differ"
    old, new = (json.loads((run / "record.json").read_bytes()) for run in (before, after))
    keys = [key for key in old["curve"][0] if key not in ("seconds", "peak_memory_mb")]
    values = [[run["dev_threshold"], *(point[key] for point in run["curve"] for key in keys)] for run in (old, new)]
    if len(values[0]) != len(values[1]) or not np.allclose(values[0], values[1], rtol=0, atol=_SCORE_TOLERANCE):
        return "the learning curves differ"
    return None
