"""Time contenders side by side, and print Markdown tables."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

XDEVAL = [sys.executable, "-m", "xdeval"]

# A child's peak memory starts at its parent's, so a small process does the starting.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def precisions(device=None):
    """Those that this hardware has, so that no row is labelled with one that it did not use."""
    from xdeval.accel.devices import choose_device, has_bfloat16

    return ("float32", "bfloat16") if has_bfloat16(choose_device(device)) else ("float32",)


def race(contenders, rounds):
    """Median seconds of each function. They take turns, after a first round that warms up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, function in contenders.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def race_processes(commands, rounds, *, warm=True):
    """Median (seconds, peak MiB) of each whole process, in the same way."""
    found = {name: [] for name in commands}
    # An installed package has its bytecode, so the checkout must be allowed to keep its own.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(rounds + warm):
        for name, command in commands.items():
            launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
            done = subprocess.run(launch, capture_output=True, text=True, env=environment)
            if done.returncode:
                raise SystemExit(f"{name} failed:\n{done.stderr}")
            found[name].append(tuple(map(float, done.stdout.split())))
    return {
        name: tuple(map(statistics.median, zip(*runs[warm:], strict=True)))
        for name, runs in found.items()
    }


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_mebibytes():
    """Of this process. getrusage would count its parent's memory too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cost(seconds, mebibytes):
    return f"{duration(seconds)}, {mebibytes:,.0f} MiB"


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"
