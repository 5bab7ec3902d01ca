"""Connects to a Dask cluster, or starts one on this machine."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING

from tairt.core import validation
from tairt.core.errors import Error, error_context

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT_SECONDS = 4
MAX_WORKER_COUNT = 1024


def _import_distributed() -> ModuleType:
    try:
        import distributed
    except ImportError:
        raise Error('a cluster needs Dask; install tairt with the extra "cluster"') from None
    return distributed


def _list_gpu_ids() -> list[str]:
    """Return the GPUs that this process may use, as values for CUDA_VISIBLE_DEVICES."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu_id for gpu_id in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu_id]
    if not (executable := shutil.which("nvidia-smi")):
        return []
    result = subprocess.run([executable, "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return [] if result.returncode else result.stdout.split()


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """Connect to the Dask scheduler at `address`, such as "tcp://host:8786", and yield a `distributed.Client`."""
    try:
        client = _import_distributed().Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot connect to a Dask scheduler at {address}") from error
    with client:
        yield client


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """Start `workers` processes that listen on loopback only, and yield a `distributed.Client` of them.

    If there are GPUs, each worker is assigned one, in round-robin order.
    """
    distributed = _import_distributed()
    with error_context("workers"):
        worker_count = validation.to_integer(workers, 1, MAX_WORKER_COUNT)
    gpu_ids = _list_gpu_ids()
    server_options = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker_specs = {}
    for index in range(worker_count):
        environment = {"CUDA_VISIBLE_DEVICES": gpu_ids[index % len(gpu_ids)]} if gpu_ids else {}
        worker_options = {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL, "env": environment}
        worker_specs[index] = {"cls": distributed.Nanny, "options": server_options | worker_options}
    scheduler_spec = {"cls": distributed.Scheduler, "options": server_options}
    with (
        distributed.SpecCluster(worker_specs, scheduler_spec, silence_logs=logging.CRITICAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
