"""The lines of the benchmark's report."""

import os
import platform
import re
import subprocess
import sys


def _read_command_output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


def describe_hardware(arch: str) -> str:
    from tairt.device.runtime import PACKAGE, ti

    match = re.search(r"Model name:\s*(.*)", _read_command_output("lscpu") if sys.platform == "linux" else "")
    cpu_name = match[1] if match else platform.processor()
    gpu_names = _read_command_output("nvidia-smi", "-L") if arch == "cuda" else ""
    version = ".".join(map(str, ti.__version__))
    cpu_description = f"{os.cpu_count()} cores of {cpu_name} ({platform.machine()})"
    return f"{arch}: {cpu_description}, {PACKAGE} {version} {gpu_names}".strip()


def print_result(label: str, measurement: str, target: str = "") -> None:
    print(f"{label:49} {measurement}{f'   (target: {target})' if target else ''}", flush=True)


def print_absent(peer_name: str) -> None:
    print_result(peer_name, "absent")
