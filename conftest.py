import sys

import pytest


@pytest.fixture(autouse=True)
def _no_windows(monkeypatch):
    """Tests and doctests draw off screen, and leave no figure open."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
