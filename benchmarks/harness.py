"""Timing a job against its peers, in one process, with the answers compared."""

import gc
import gzip
import os
import re
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


def close(tolerance=1e-9):
    """Answers agree if their numbers do, relatively or absolutely."""

    def agree(ours, theirs):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance)

    return agree


@dataclass(frozen=True)
class Job:
    name: str
    ours: Callable
    peers: dict
    goal: float = 2
    agree: Callable = field(default_factory=close)
    group: str = ""  # jobs whose ratios are also reported as a geometric mean
    traced: bool = True  # false where the peer's memory is out of tracemalloc's sight


def timed(f, budget=0.6):
    """The answer, and the least time over the runs that fit in the budget after a first run."""
    gc.collect()
    start = time.perf_counter()
    answer = f()
    times = [time.perf_counter() - start]
    deadline = time.perf_counter() + budget
    while times[0] < 5 and (len(times) < 3 or time.perf_counter() < deadline):
        start = time.perf_counter()
        f()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def peak(f):
    """The most memory that Python and NumPy hold at once during a run, beyond what they held."""
    tracemalloc.start()
    f()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:.2g} MB" if most < 1e7 else f"{most / 1e6:,.0f} MB"


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def report(jobs):
    """Print a Markdown table. True if every answer agreed."""
    print("| Job | bayesfold | Fastest peer | Ratio | Goal | Peak memory (peer's) |")
    print("|---|---|---|---|---|---|")
    agreed, groups = True, {}
    for job in jobs:
        answer, ours = timed(job.ours)
        results = {name: timed(peer) for name, peer in job.peers.items()}
        differ = [name for name, (theirs, _) in results.items() if not job.agree(answer, theirs)]
        best = min(results, key=lambda name: results[name][1])
        theirs = results[best][1]
        groups.setdefault(job.group, []).append(theirs / ours)
        memory = peak(job.ours) if ours < 5 else "-"
        memory += f" ({peak(job.peers[best])})" if job.traced and theirs < 2 else ""
        verdict = f"{job.goal:g}x" + ("" if theirs / ours >= job.goal else ", **missed**")
        verdict += f", ANSWER DIFFERS from {differ}" if differ else ""
        cells = [job.name, duration(ours), f"{best}, {duration(theirs)}", f"{theirs / ours:.1f}x"]
        print("|", " | ".join([*cells, verdict, memory]), "|", flush=True)
        agreed &= not differ
    for group, ratios in groups.items():
        if group:
            typical = statistics.geometric_mean(ratios)
            print(f"| **{group}: geometric mean** | | | **{typical:.1f}x** | | |")
    return agreed


def wanted(name):
    """Whether the command line asks for this job."""
    return len(sys.argv) < 3 or re.search(sys.argv[2], name)


def fresh_python(code):
    """A job that runs the code in a new interpreter."""
    return lambda: subprocess.run([sys.executable, "-c", code], check=True).returncode


def data(relative):
    """A path under the public data, or None, with a note, where that is not at hand."""
    if "BAYESFOLD_DATA" not in os.environ:
        print(f"skipping the jobs on {relative}: BAYESFOLD_DATA is not set", file=sys.stderr)
        return None
    return Path(os.environ["BAYESFOLD_DATA"], relative)


def unzipped(path, folder):
    """A plain copy of a gzipped file, for peers that cannot read those."""
    copy = Path(folder, path.stem)
    copy.write_bytes(gzip.decompress(path.read_bytes()))
    return copy
