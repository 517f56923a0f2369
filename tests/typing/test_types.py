import subprocess
import sys
from pathlib import Path

import pytest

FLOW = """
from typing import assert_type
from returns.pipeline import flow
from bayesfold import Dist, observe, predict, uniform
from bayesfold.maia import Action, Attitude, maia

learn, guess = observe(maia, [Action.SMILE]), predict(maia)
assert_type(flow(uniform(Attitude), learn, guess), Dist[Action])
"""


def mypy(folder, program, config=""):
    """Check the program as a user would, away from this project's own settings."""
    (folder / "program.py").write_text(program)
    (folder / "mypy.ini").write_text(f"[mypy]\n{config}")
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["programs.py", "story_programs.py", "storage_programs.py"])
def test_right_programs_pass_and_each_wrong_line_fails(tmp_path, name):
    # Under --strict an ignore that is not needed is itself an error.
    report = mypy(tmp_path, Path(__file__).with_name(name).read_text())
    assert report.startswith("Success"), report


def test_flow_keeps_its_types_under_the_returns_plugin(tmp_path):
    report = mypy(tmp_path, FLOW, "plugins = returns.contrib.mypy.returns_plugin")
    assert report.startswith("Success"), report
