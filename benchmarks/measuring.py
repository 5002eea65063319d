"""Wall-clock time and peak memory of a command, in a fresh process."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ELAPSED_TIME_PATH = Path("seconds.txt")  # A workload writes this, to exclude its setup time.
POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float


def measure_command(title, command, clear_cache=True):
    """Run `command`, print its measurement under `title`, and return it. Exit if it fails."""
    if clear_cache:
        shutil.rmtree("cache", ignore_errors=True)
    ELAPSED_TIME_PATH.unlink(missing_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"STEADYLIFT_CACHE": "cache", "TQDM_DISABLE": "1", "PATH": path}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        exit_code, peak_bytes = _monitor_process(process)
        seconds = time.perf_counter() - start
        if exit_code:
            log.seek(0)
            sys.exit(f"{title} failed with exit code {exit_code}:\n{log.read()}")
    if ELAPSED_TIME_PATH.exists():
        seconds = float(ELAPSED_TIME_PATH.read_text())
    megabytes = peak_bytes / 2**20
    print(f"{title:58} {seconds:8.2f} s {megabytes:7,.0f} MB", flush=True)
    return Measurement(seconds, megabytes)


def _monitor_process(process):
    """Wait for `process`. Return its exit code, and the peak RSS in bytes of its process tree."""
    peak_bytes = 0
    while True:
        with suppress(psutil.Error):
            process_tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
        with suppress(psutil.TimeoutExpired):
            return process.wait(POLL_INTERVAL_SECONDS), peak_bytes


def measure_scaling(measure, size):
    """Call `measure` at `size` and at ten times `size`, and return the second measurement."""
    small = measure(size)
    large = measure(10 * size)
    time_ratio = large.seconds / small.seconds
    memory_ratio = large.megabytes / small.megabytes
    print(f"  ten times the size takes {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory")
    return large
