"""`qa sweep` and interruptions, with real processes and the real DVC."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.conftest import TINY, keep_only_variants, write_params
from tests.pipeline.cluster import ray_cluster
from tests.pipeline.project import Project, wait_until
from tests.pipeline.slurm import IS_INSTALLED, slurm_cluster

GRID = TINY | keep_only_variants("baseline", "word_dropout") | {"seeds": [0], "profiles.demo.settings.epochs": 20}
GRID |= {"profiles.demo.settings.evaluations_per_epoch": 0.1, "profiles.demo.settings.layer_dropout": 0.1}
TIMEOUT = 600  # seconds; it only ends a hang, so it allows for a slow and busy machine


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("sweep"), GRID)
    project.run("dvc repro fingerprint")
    return project


@pytest.fixture(scope="module")
def clean(untrained, tmp_path_factory):
    """The results of an uninterrupted `dvc repro`."""
    project = Project(shutil.copytree(untrained.directory, tmp_path_factory.mktemp("clean") / "copy"))
    project.run("dvc repro train")
    return project.get_results()


@pytest.fixture
def project(untrained, tmp_path):
    project = Project(shutil.copytree(untrained.directory, tmp_path / "copy"))
    yield project
    for process in project.get_processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_sweeps_that_are_killed_at_random_end_as_dvc_repro_does(project, clean):
    shutil.rmtree(project.directory / "data/demo")
    moments = random.Random(0)
    for pattern in ("raw/*", "work/*/checkpoint.safetensors", "evaluation"):
        process = project.start("qa sweep -j 2")
        wait_until(lambda: any(project.directory.glob(f"data/demo/{pattern}")) or process.poll())  # noqa: B023
        assert not process.returncode, process.communicate()[0]
        time.sleep(moments.uniform(0, 0.5))
        project.kill(process)
    lock = project.directory / "dvc.lock"  # DVC writes these two in place
    lock.write_bytes(lock.read_bytes()[: lock.stat().st_size // 2] + b"\n  cut: [")
    (project.directory / ".dvc/tmp/rwlock").write_bytes(b"")
    output = project.run("qa sweep && dvc status -q")
    assert "dvc.lock was damaged" in output and "Training" not in output
    assert project.get_results() == clean
    assert any("Resuming from step" in log.read_text() for log in project.directory.glob("data/demo/work/*/log.txt"))
    assert (project.directory / "reports/demo/runs.csv").exists() and not project.get_checkpoints()


@pytest.mark.parametrize(
    ("command", "send", "number"),
    [
        ("qa sweep", os.killpg, signal.SIGINT),
        ("qa sweep", os.kill, signal.SIGTERM),
        ("qa sweep", os.kill, signal.SIGKILL),
        ("env SHELL=/bin/sh dvc repro", os.kill, signal.SIGTERM),
    ],
)
def test_a_signal_leaves_no_process_behind(project, command, send, number):
    write_params(project.directory, GRID | {"profiles.demo.settings.epochs": 10**5})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    process = project.start(f"exec {command}")
    wait_until(project.get_checkpoints)
    send(process.pid, number)
    output = process.communicate(timeout=60)[0]
    wait_until(lambda: not project.get_processes(), 60)
    assert process.returncode and "Traceback" not in output


def test_dvc_repro_resumes_while_a_sweep_wants_the_same_runs(project, clean):
    process = project.start("dvc repro train")
    wait_until(project.get_checkpoints)
    project.kill(process)
    both = [project.start("dvc --wait-for-lock repro train")]
    wait_until(lambda: any("stages.train" in process.info["cmdline"] for process in project.get_processes()))
    both.append(project.start("qa sweep --seeds 0 -j 1"))
    output = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0], output
    output += "".join(log.read_text() for log in project.directory.glob("data/demo/work/*/log.txt"))
    assert output.count("Resuming from step") == 1, output
    assert "Training" not in project.run("qa sweep && dvc status -q")
    assert project.get_results() == clean


def test_a_selection_and_a_failure_leave_the_others_recorded(project):
    broken = {"variants.wild": {"parent": "baseline", "learning_rate": 1e37}, "profiles.demo.settings.epochs": 2}
    write_params(project.directory, GRID | broken | {"seeds": [0, 1]})
    with subprocess.Popen(["true"]) as zombie:  # a killed DVC's claim, under a number that is still in use
        claims = {"write": {str(project.directory / "data/demo/config"): {"pid": zombie.pid, "cmd": "dvc repro"}}}
        (project.directory / ".dvc/tmp/rwlock").write_text(json.dumps(claims))
        output = project.run("qa sweep --variants 'w*' --seeds 1", succeeds=False)
    assert re.search(r"wild-1: FAILED: The loss is not finite.*\n.*work/wild-1-\w+/log.txt\n.*Started", output)
    assert "1 of 2 runs failed: wild-1" in output and "Traceback" not in output
    assert set(project.get_results()) == {"word_dropout-1"}
    project.run("dvc status -q train@demo-word_dropout-1")


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for Python 3.15")
def test_a_run_outlives_its_ray_node(project, clean):
    with ray_cluster(project) as cluster:
        cluster.add_node(cores=0)
        node = cluster.add_node(cores=1)
        sweep = project.start(f"qa sweep --ray {cluster.address}")
        wait_until(lambda: project.get_checkpoints() or sweep.poll() is not None)
        cluster.kill(node)
        cluster.add_node(cores=2)
        output = sweep.communicate(timeout=TIMEOUT)[0]
        assert sweep.returncode == 0 and "its worker was lost, so it is tried again" in output, output
        assert len([*cluster.directory.glob("session_2*/qa/*/*/summary.json")]) == 2  # once for each node
        assert cluster.get_listening_addresses() == {"127.0.0.1"}
    assert "Nothing answers at" in project.run(f"qa sweep --retrain --seeds 0 --ray {cluster.address}", succeeds=False)
    assert project.get_results() == clean
    assert any("Resuming from step" in log.read_text() for log in project.directory.glob("data/demo/work/*/log.txt"))
    project.run("dvc status -q")


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="Ray has no build for Python 3.15")
def test_ray_gives_the_runs_of_one_gpu_one_actor(project, clean):
    """Ray is told of a GPU that the actor cannot open, so both runs train on the CPU in threads."""
    project.environment["CUDA_VISIBLE_DEVICES"] = "99"
    with ray_cluster(project) as cluster:
        cluster.add_node(cores=1, gpus=1)  # one core, so a second actor could not start
        sweep = project.start(f"qa sweep --ray {cluster.address}")
        wait_until(lambda: len([*cluster.directory.glob("session_2*/qa/*/*/log.txt")]) == 2 or sweep.poll())
        output = sweep.communicate(timeout=TIMEOUT)[0]
    assert sweep.returncode == 0 and "GPUs: 1" in output, output
    assert project.get_results() == clean


@pytest.mark.skipif(not IS_INSTALLED, reason="needs slurm-wlm and munge")
def test_slurm_runs_survive_preemption_cancellation_and_a_killed_sweep(project, clean):
    def list_jobs(state):
        return project.run(f"squeue --noheader --partition=low --states={state} --format=%i").split()

    with slurm_cluster(project) as daemons:
        assert "Slurm refused baseline-0" in project.run("qa sweep --slurm partition=absent", succeeds=False)
        sweep = project.start("exec qa sweep --slurm time=30")
        wait_until(lambda: len(project.get_checkpoints()) == 2 or sweep.poll() is not None)
        project.run("sbatch --partition=high --ntasks=2 --output=/dev/null --wrap=true")
        preempted, cancelled = wait_until(lambda: len(jobs := list_jobs("pending")) == 2 and sorted(jobs))
        sweep.kill()
        sweep.communicate()

        sweep = project.start("qa sweep --slurm time=30")
        next(line for line in sweep.stdout if line.startswith("Training 2 of 2"))
        project.run(f"scancel {cancelled} && scontrol update jobid={preempted} starttime=now")  # or it waits 2 minutes
        output = sweep.communicate(timeout=TIMEOUT)[0]
        assert sweep.returncode == 0 and output.count("its worker was lost") == 1, output
        assert len(list(project.directory.glob("data/demo/work/*/slurm/*_submission.sh"))) == 3
        sockets = [s for daemon in daemons for s in daemon.net_connections() if s.status == psutil.CONN_LISTEN]
        assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert project.get_results() == clean
    assert all("Resuming from step" in log.read_text() for log in project.directory.glob("data/demo/work/*/log.txt"))


def test_sweep_tunes_as_dvc_repro_does_and_plan_changes_no_run(project, tmp_path):
    tuning = {"trials": 3, "space": {"learning_rate": {"low": 0.001, "high": 0.05}}}
    write_params(project.directory, GRID | {"studies.squad2.tuning": tuning, "profiles.demo.settings.epochs": 1})
    other = Project(shutil.copytree(project.directory, tmp_path / "other"))
    assert "Tuning comes first, with 6 trials" in project.run("qa plan") and not project.get_checkpoints()
    assert "Tuning 2 variants" in project.run("qa sweep -j 1 && dvc status -q")
    other.run("dvc repro train")
    assert project.get_results() == other.get_results()
    assert "chosen settings" in (project.directory / "reports/demo/README.md").read_text()
    shutil.rmtree(project.directory / "data/demo/runs")  # DVC's cache still has them
    assert "All 2 runs are up to date" in project.run("qa plan")


def test_another_profile_changes_neither_params_nor_git_and_dvc_takes_its_runs(project):
    changes = GRID | {"profiles.short": {"like": "demo", "settings": {"max_steps": 2}}}
    write_params(project.directory, changes)
    project.commit()
    project.run("qa sweep --profile short")
    assert project.run("git status --porcelain") == "?? reports/\n"
    results = project.get_results("short")
    write_params(project.directory, changes | {"profile": "short"})
    logs = [path.read_text() for path in project.directory.glob("data/short/work/*/log.txt")]
    record = (project.directory / "data/short/runs/baseline-0/record.json").read_bytes()
    project.run("dvc repro train")
    assert len(logs) == 2 and project.get_results("short") == results
    assert (project.directory / "data/short/runs/baseline-0/record.json").read_bytes() == record
