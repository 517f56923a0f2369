"""Run the benchmarks: `python benchmarks/run.py [suite] [part of a job's name]`."""

import importlib
import sys
import warnings

from harness import report

SUITES = ["core", "grids", "networks", "learning", "sequences"]

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' own
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    agreed = True
    for suite in sys.argv[1:2] or SUITES:
        print(f"\n### {suite.capitalize()}\n")
        jobs = importlib.import_module(suite).jobs()
        agreed &= report(job for job in jobs if wanted in job.name)
    sys.exit(0 if agreed else "some answers differ")
