"""Averages under a law on numbers, by integrals or sums that check themselves."""

from collections.abc import Callable
from math import inf, nan, ulp

import numpy as np

from bayesfold.arrays.logspace import Codes, Reals, exp_of, log_of
from bayesfold.arrays.quadrature import NEAREST_ZERO, signed_integral
from bayesfold.core.numeric import Numeric
from bayesfold.errors import InvalidInput
from bayesfold.typevars import T

# An average is refused if its error may pass this share of the average size.
_DOUBT = 1e-7


class _Unbounded(Exception):
    """The function is infinite where the law has mass."""


def integrated(
    law: Numeric[T], f: Callable[[Reals], Reals], breaks: Reals, pieces: int, floor: float
) -> float:
    """The average of `f` under a law that is tame between the breaks. It is right, or it raises.

    `f` is first looked at in about so many pieces. Errors far below the floor do not matter.
    """
    values_seen: set[float] = set()

    def at(xs: Reals) -> Reals:
        values = f(xs)
        if not np.isfinite(values).all():
            raise _Unbounded(sum(values[~np.isfinite(values)].tolist()))
        if len(values_seen) < 100:
            values_seen.update(np.unique(values)[:100].tolist())
        return values

    try:
        mass = _sum_of_parts(law, np.ones_like, breaks, 0, 0)
        total = _sum_of_parts(law, at, breaks, pieces, floor)
        if law.continuous and pieces and len(values_seen) < 100:  # steps, which may be very narrow
            total = _sum_of_parts(law, at, breaks, 8 * pieces, floor)
    except _Unbounded as error:
        (total,), mass = error.args, 1
    if not (abs(mass - 1) < _DOUBT and total == total):
        raise InvalidInput(f"the average under {law!r:.200} does not converge")
    if (
        pieces
        and values_seen == {0}
        and (law.continuous or np.ptp(breaks[np.isfinite(breaks)]) > 1e5)
    ):
        raise InvalidInput(
            "the function was zero wherever it was tried, which does not show that its average "
            "is; for the chance of an interval, use between"
        )
    return total


def _sum_of_parts(
    law: Numeric[T], f: Callable[[Reals], Reals], breaks: Reals, pieces: int, floor: float
) -> float:
    """The slivers at the bounds, the bulk and the tails; NaN if they do not settle."""

    total, size, doubt = 0.0, floor, 0.0

    def integrand(x: Reals, _: Codes) -> tuple[Reals, Reals]:
        logs, values = law.log_probs(x.ravel()).reshape(x.shape), np.zeros(x.shape)
        values[logs > -inf] = f(x[logs > -inf])
        return logs + np.log(np.abs(values)), np.sign(values)

    def add(cuts: Reals) -> float:
        nonlocal total, size
        log_size, share = signed_integral(integrand, cuts, log_of(size), whole=not law.continuous)
        total, size = total + exp_of(log_size) * share, size + exp_of(log_size)
        return log_size

    def extend(outwards: int) -> bool:
        """Add ever longer stretches of a tail. True once they no longer count."""
        edge = cuts[-1] if outwards > 0 else cuts[0]
        step = max((cuts[-1] - cuts[0]) / 16, 0 if law.continuous else 32)
        while abs(edge) < 1e135 * max(1, np.abs(cuts).max()) and size < inf:
            stretch = np.linspace(edge, edge + outwards * step, 9)
            stretch = stretch if law.continuous else np.floor(stretch)
            if add(stretch[::outwards]) < log_of(size) - 30:
                return True
            if not size and law.log_probs(stretch).max() < -800:
                return True
            edge, step = stretch[-1], step * 1.5
        return False

    cuts, sides = _first_cuts(law, breaks, pieces), list(zip(breaks[[0, -1]].tolist(), (-1, 1)))
    for bound, outwards in sides:
        if law.continuous and abs(bound) < inf:
            # What lies between the bound and the next float is out of sight, and must not matter.
            points = bound - outwards * max(ulp(bound), NEAREST_ZERO) * np.array([1, 4, 2**26])
            nearest, near = law.log_probs(points[:2])
            if nearest > near + 1e-4:  # at a pole, a wider sliver takes its mass from the tail
                cuts = np.unique([*cuts[outwards * cuts < outwards * points[2]], points[2]])
                mass, values = law.between(*sorted([bound, points[2]])), f(points)
                total, size = total + mass * values[0], size + mass * abs(values[0])
                doubt += mass * np.ptp(values)
            elif near > -inf:
                doubt += exp_of(near) * abs(points[1] - bound) * np.ptp(f(points[:2]))
    add(cuts)
    try:
        settled = all(extend(sign) for bound, sign in sides if abs(bound) == inf)
    except _Unbounded:  # this far out, it may be no more than an overflow
        return nan
    return float(total) if settled and doubt <= _DOUBT * size else nan


def _first_cuts(law: Numeric[T], breaks: Reals, pieces: int) -> Reals:
    """About so many cuts across the bulk, closest where the mass is."""
    cuts = np.unique(breaks[np.isfinite(breaks)])
    if not law.continuous:
        cuts = np.append(cuts[0] - 1, cuts)
        if cuts[-1] - cuts[0] < 160 * pieces:  # few enough to leave none out
            return np.append(np.arange(cuts[0], cuts[-1], 32), cuts[-1])
    shares = np.diff(np.exp(law.log_tail(cuts, False)))
    counts = (np.ceil(pieces * shares.clip(1e-3)) + 1).astype(int).tolist()
    cuts = np.concatenate([cuts, *map(np.linspace, cuts[:-1], cuts[1:], counts)])
    return np.unique(cuts if law.continuous else np.floor(cuts))
