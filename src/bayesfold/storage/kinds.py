"""Whether what a file held is of the kind that was asked for, as in `Fit[Dist[str]]`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from toolz import concat

from bayesfold.core.dist import Dist
from bayesfold.core.distribution import Distribution
from bayesfold.core.models import Table
from bayesfold.errors import FormatError, WrongType
from bayesfold.families.laws import Stack
from bayesfold.families.mixture import Mixture
from bayesfold.families.record import record
from bayesfold.inference.estimate import Estimate
from bayesfold.learning.fit import Fit
from bayesfold.learning.naive_bayes.model import NaiveBayes
from bayesfold.network.networks import Network
from bayesfold.sequences import END, HiddenMarkov, MarkovChain


class OtherKind(FormatError, WrongType):
    """A sound file that holds something other than what was asked for."""


def _outcomes(laws: Iterable[object]) -> Iterable[object]:
    return concat(d.outcomes for d in laws if type(d) is Dist)  # a family's would be tabulated


def _some(laws: Sequence[object]) -> Sequence[object]:
    return laws[:1] if isinstance(laws, Stack) else laws  # which are all of one class


# For each generic class: the values that each of its type arguments describes.
_PARTS: Mapping[type, Callable[[Any], list[Iterable[object]]]] = {
    Mixture: lambda d: [_outcomes(_some(d.laws)), _some(d.laws)],
    record: lambda d: [d.laws.values()],
    Table: lambda model: [model.rows, _outcomes(model.rows.values())],
    Network: lambda net: [concat(x.node.states for x in net.values())],
    NaiveBayes: lambda model: [model.labels],
    MarkovChain: lambda chain: [chain.alphabet, [END] * chain.ends],
    HiddenMarkov: lambda hmm: [hmm.states, _outcomes(hmm.emissions.values())],
    Distribution: lambda d: [_outcomes([d])],
    Fit: lambda fit: [[fit.model]],
    Estimate: lambda found: [found.dist.outcomes],
    Mapping: lambda pairs: [pairs, pairs.values()],
    list: lambda items: [items],
    frozenset: lambda items: [items],
}


def require_class(kind: object) -> None:
    """Refuse a `kind` that nothing could be."""
    if not isinstance(get_origin(kind) or kind, type):
        raise WrongType(f"kind must be a class, such as Dist or NaiveBayes, not {kind!r:.80}")


def require_kind(value: object, kind: object) -> None:
    """Refuse a value that is not of the kind, or has a part that is not."""
    if misfit := next(iter(_misfits(value, kind)), None):
        part, wanted = misfit
        name = wanted.__name__ if isinstance(wanted, type) else wanted
        hint = "; read it as a Fit, and take its .model" if isinstance(part, Fit) else ""
        found = f"a value of type {type(part).__name__}"
        found += "" if part is value else f" inside its {type(value).__name__}"
        raise OtherKind(f"it holds {found}, where {name} is expected{hint}")


def _misfits(value: object, kind: object) -> Iterable[tuple[object, object]]:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        fits = any(not any(_misfits(value, option)) for option in arguments)
    elif origin is Literal:
        fits = value in arguments
    elif isinstance(origin, type) and origin is not Any:
        fits = isinstance(value, (int, float) if origin is float else origin)
    else:
        return
    if not fits:
        yield value, kind
    elif isinstance(origin, type) and origin is not UnionType and arguments:
        parts = next((of(value) for base, of in _PARTS.items() if issubclass(origin, base)), [])
        if isinstance(value, tuple):
            alike = origin is not tuple or arguments[-1] is ...
            parts = [value] if alike else [[item] for item in value]
            if not alike and len(value) != len(arguments):
                yield value, kind
        for items, argument in zip(parts, arguments):
            yield from concat(_misfits(item, argument) for item in items)
