"""What is deliberately not stored, and what to store instead."""

from collections.abc import Mapping

from bayesfold.core.distribution import Distribution
from bayesfold.errors import FormatError
from bayesfold.families.from_scipy import from_scipy
from bayesfold.inference.compound import Compound
from bayesfold.inference.updated import Updated
from bayesfold.network.nodes import Variable

_AS_A_TABLE = "Store it on a grid: on_grid(d, points), or for counts weighted_by(d, range(n))"
ADVICE: Mapping[type, str] = {
    Updated: f"This posterior holds its likelihood, which is code. {_AS_A_TABLE}",
    Compound: f"This prediction holds its model, which is code. {_AS_A_TABLE}",
    from_scipy: f"It holds SciPy's code. {_AS_A_TABLE}; or write it as a family of your own",
    Variable: "Store network(variable)",
    Distribution: "A law of your own is stored if it subclasses Continuous or Discrete",
    Mapping: "Store dict(value)",
}


def unstorable(value: object) -> FormatError:
    """The error for a value that has no stored form."""
    if callable(value):
        otherwise = "A file holds no code; a model of finitely many hypotheses can be a table"
    else:
        otherwise = "Use numbers, strings, dates, enums, tuples or named tuples in its place"
    advice = next((text for kind, text in ADVICE.items() if isinstance(value, kind)), otherwise)
    return FormatError(f"the {type(value).__name__} {value!r:.80} cannot be stored. {advice}")
