"""A project on disk, driven through its commands as a user would."""

import os
import re
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from qa.cli.scaffold import create_project
from qa.runs.record import PREDICTIONS, WEIGHTS
from tests.conftest import write_params

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ENVIRONMENT |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
ENVIRONMENT |= {"DVC_NO_ANALYTICS": "1", "RAY_USAGE_STATS_ENABLED": "0", "COLUMNS": "500", "OMP_NUM_THREADS": "1"}


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, directory):
        self.directory, self.mark = directory, uuid.uuid4().hex
        self.environment = ENVIRONMENT | {"STARTED_BY_TEST": self.mark}

    @classmethod
    def create(cls, directory, changes):
        """Its runs take seconds, so it saves checkpoints often. Its report has only the forest plot, to save time."""
        create_project(directory)
        write_params(directory, changes)
        project = cls(directory)
        project.edit("qa/training/loop.py", "CHECKPOINT_SECONDS = 60.0", "CHECKPOINT_SECONDS = 0.1")
        project.edit("qa/report/document.py", "yield Figure(", "Figure(")
        project.edit(
            "qa/report/write.py",
            "    blocks = build",
            "    (directory / 'figures').mkdir(parents=True)\n    blocks = build",
        )
        project.commit()
        return project

    def start(self, command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
        return subprocess.Popen(command, shell=True, cwd=self.directory, env=self.environment, text=True, **options)

    def run(self, command, succeeds=True):
        process = self.start(command)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def kill(self, process):
        """Returns what it had printed."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        output = process.communicate()[0]
        wait_until(lambda: not self.get_processes())
        return output

    def get_processes(self):
        """Those that this project's commands started, and that still live."""
        return [
            p
            for p in psutil.process_iter(["environ", "cmdline"], [])
            if self.mark in (p.info["environ"] or {}).values()
        ]

    def get_executed_stages(self, command="dvc repro evaluate"):
        return set(re.findall(r"Running stage '(.*)'", self.run(command)))

    def get_trained_runs(self, command="dvc repro evaluate"):
        return {name.partition("-")[2] for name in self.get_executed_stages(command) if name.startswith("train")}

    def get_results(self, profile="demo"):
        runs = sorted((self.directory / "data" / profile / "runs").iterdir())
        return {run.name: [(run / name).read_bytes() for name in (WEIGHTS, PREDICTIONS)] for run in runs}

    def get_checkpoints(self):
        return list(self.directory.glob("data/*/work/*/checkpoint.safetensors"))

    def commit(self):
        self.run("git add -A && git commit -qm results --allow-empty")

    def edit(self, name, before, after):
        text = (self.directory / name).read_text()
        assert before in text
        (self.directory / name).write_text(text.replace(before, after))

    def append_text(self, name, text):
        with (self.directory / name).open("a") as file:
            file.write(text)

    def append_comment(self, name):
        self.append_text(name, "# edited\n")
