"""A real one-node Slurm that listens on loopback alone."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.pipeline.project import wait_until

SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
IS_INSTALLED = all(shutil.which(name, path=SEARCH_PATH) for name in ("slurmctld", "slurmd", "sbatch", "munged"))
_CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
"""


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in sockets]


@contextmanager
def slurm_cluster(project):
    """Yield the daemons' processes. The project's commands find the cluster through SLURM_CONF."""
    directory = Path(tempfile.mkdtemp())
    directory.chmod(0o755)
    (directory / "munge.key").write_bytes(os.urandom(128))
    (directory / "munge.key").chmod(0o600)
    config = _CONFIG.format(ports=find_free_ports(2), user=getpass.getuser(), directory=directory)
    (directory / "slurm.conf").write_text(config)
    project.environment["SLURM_CONF"] = str(directory / "slurm.conf")
    environment = os.environ | {"SLURM_CONF": str(directory / "slurm.conf"), "PATH": SEARCH_PATH}
    daemons = []

    def start_daemon(*command):
        with (directory / f"{command[0]}.log").open("w") as log:
            daemons.append(psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT))

    def is_node_idle():
        assert all(daemon.poll() is None for daemon in daemons), [log.read_text() for log in directory.glob("*.log")]
        return "idle" in subprocess.run(["sinfo", "-h"], env=environment, capture_output=True, text=True).stdout

    try:
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start_daemon("munged", "--foreground", "--force", *(f"--{k}={directory}/munge.{v}" for k, v in files.items()))
        wait_until((directory / "munge.socket").exists, 30)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D", "-N", "localhost")
        wait_until(is_node_idle, 60)
        yield daemons
    finally:
        subprocess.run(["scancel", "--me"], env=environment, capture_output=True)
        for daemon in reversed(daemons):
            with suppress(psutil.NoSuchProcess):
                for process in [*daemon.children(recursive=True), daemon]:
                    process.kill()
            daemon.wait()
        shutil.rmtree(directory, ignore_errors=True)
