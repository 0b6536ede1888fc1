"""A real Ray cluster that listens on loopback alone."""

import secrets
import shutil
import socket
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.pipeline.project import wait_until

# `ray start` trades 127.0.0.1 for the machine's public address unless clusters are turned off, and then it
# refuses a second node. So they are off for every process but this launcher, which keeps the address.
_RAY = (
    "from ray._private import ray_constants, services; from ray.scripts.scripts import main; "
    "ray_constants.ENABLE_RAY_CLUSTER = True; services.get_node_ip_address = lambda *_: '127.0.0.1'; main()"
)


class Cluster:
    def __init__(self, project):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.address, self.project, self.nodes = f"127.0.0.1:{self.port}", project, []
        self.directory = Path(tempfile.mkdtemp())  # short, since Ray's sockets are in it
        project.environment |= {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "0",
        }

    def add_node(self, cores, gpus=0):
        """The first is the head. They start outside the project, whose paths are all relative."""
        head = f"--head --port {self.port} --include-dashboard false --temp-dir {self.directory}"
        options = f"--address {self.address}" if self.nodes else head
        options += (
            f" --num-cpus {cores} --num-gpus {gpus} --object-store-memory 500000000 --block --disable-usage-stats"
        )
        node = self.project.start(f'cd / && exec python -c "{_RAY}" start {options}')
        self.nodes.append(node)
        for line in node.stdout:
            if "block forever" in line:
                return node
        raise AssertionError(f"ray start ended with: {line}")

    def list_processes(self, node):
        return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]

    def get_listening_addresses(self):
        sockets = (s for node in self.nodes for process in self.list_processes(node) for s in process.net_connections())
        return {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == psutil.CONN_LISTEN}

    def kill(self, node):
        for process in self.list_processes(node):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.nodes.remove(node)
        wait_until(lambda: node.poll() is not None)
        node.stdout.close()


@contextmanager
def ray_cluster(project):
    cluster = Cluster(project)
    try:
        yield cluster
    finally:
        for node in cluster.nodes[::-1]:
            cluster.kill(node)
        shutil.rmtree(cluster.directory, ignore_errors=True)
