"""Generated distributions, and the plain dictionaries of fractions that check them."""

import math
import subprocess
import sys
from collections import defaultdict
from fractions import Fraction

import pytest
from hypothesis import strategies as st

from bayesfold import weighted

fractions = st.builds(Fraction, st.integers(1, 9), st.integers(1, 9))
# Weights from 1e-300 to 1e300, with ties and exact zeros.
hard_floats = st.one_of(
    st.sampled_from([0.0, 1.0, 0.5, 1e-300, 1e300]),
    st.builds(lambda m, e: m * 10.0**e, st.floats(1, 9), st.integers(-300, 299)),
)


def weight_maps(weights, outcomes=None, max_size=5):
    keys = st.integers(-3, 6) if outcomes is None else outcomes
    return st.dictionaries(keys, weights, min_size=1, max_size=max_size).filter(
        lambda given: any(given.values())
    )


exact_dists = weight_maps(fractions).map(weighted)
hard_dists = weight_maps(hard_floats).map(weighted)


def normalised(pairs):
    """The twin of a Dist: equal outcomes added, zeros dropped, and all divided by the sum."""
    totals = defaultdict(Fraction)
    for x, weight in pairs:
        if weight:
            totals[x] += Fraction(weight)
    whole = sum(totals.values())
    return {x: weight / whole for x, weight in totals.items()}


def log(fraction):
    return math.log(fraction.numerator) - math.log(fraction.denominator) if fraction else -math.inf


def assert_matches(d, twin, tolerance=1e-9):
    """The same support, and each probability right relative to itself, however small."""
    assert set(d.support) == set(twin)
    for x, p in twin.items():
        assert d.log_prob(x) == pytest.approx(log(p), abs=tolerance)
        assert d(x) == pytest.approx(float(p), rel=tolerance, abs=1e-305)


def run_python(code, **options):
    """What the code prints in a new interpreter."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
