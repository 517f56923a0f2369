"""Timing a job against its peers, in one process, with the answers compared."""

import gc
import gzip
import math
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
    goal: float | None = 2  # against the fastest of `peers`; None where only the group has one
    agree: Callable = field(default_factory=close)
    group: str = ""  # jobs whose ratios are also reported as a geometric mean
    traced: bool = True  # false where the peer's memory is out of tracemalloc's sight
    plain: dict = field(default_factory=dict)  # the best plain NumPy, beside library peers
    plain_goal: float | None = None
    group_goal: float | None = None  # for the geometric mean


def timed(f, budget=0.6, once_past=5):
    """The answer, and the least time of three runs or more; or of one, if it is that slow."""
    gc.collect()
    start = time.perf_counter()
    answer = f()
    times = [time.perf_counter() - start]
    deadline = time.perf_counter() + budget
    while times[0] < once_past and (len(times) < 3 or time.perf_counter() < deadline):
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


def verdict(ratio, goal):
    return f"{round(goal, 2):g}x" + ("" if ratio >= goal else ", **missed**") if goal else "-"


def times(ratio):
    return f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2g}x"


def report(jobs):
    """Print a Markdown table. True if every answer agreed."""
    print("| Job | bayesfold | Fastest peer | Ratio | Goal | Plain NumPy | Peak memory (peer's) |")
    print("|---" * 7 + "|")
    agreed, groups = True, {}
    for job in jobs:
        answer, ours = timed(job.ours, once_past=math.inf)  # the first run may compile
        results = {name: timed(peer) for name, peer in (job.peers | job.plain).items()}
        differ = [name for name, (theirs, _) in results.items() if not job.agree(answer, theirs)]
        best = min(job.peers, key=lambda name: results[name][1])
        theirs = results[best][1]
        groups.setdefault((job.group, job.group_goal), []).append(theirs / ours)
        memory = peak(job.ours) if ours < 5 else "-"
        memory += f" ({peak(job.peers[best])})" if job.traced and theirs < 2 else ""
        goal = verdict(theirs / ours, job.goal) + f", ANSWER DIFFERS from {differ}" * bool(differ)
        plain = "-"
        if job.plain:
            least, name = min((results[name][1], name) for name in job.plain)
            plain = f"{name}, {duration(least)}: {times(least / ours)}"
            plain += f" (goal {verdict(least / ours, job.plain_goal)})" if job.plain_goal else ""
        cells = [job.name, duration(ours), f"{best}, {duration(theirs)}", times(theirs / ours)]
        print("|", " | ".join([*cells, goal, plain, memory]), "|", flush=True)
        agreed &= not differ
    for (group, goal), ratios in groups.items():
        if group:
            typical = statistics.geometric_mean(ratios)
            cells = f"**{group}: geometric mean**", "", "", f"**{times(typical)}**"
            print("|", " | ".join([*cells, verdict(typical, goal), "", ""]), "|")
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
