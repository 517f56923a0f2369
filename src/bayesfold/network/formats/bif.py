"""The Bayesian Interchange Format."""

import re
from collections.abc import Iterator
from itertools import product

from bayesfold.errors import FormatError, nearest
from bayesfold.network.formats.blocks import Source
from bayesfold.network.formats.declared import Contents, Declared, states_by_name, states_of
from bayesfold.network.formats.spelled import Spelled

_SKIPPED = re.compile(r'"([^"]*+)(?:"|\Z)|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.S)
_HEAD = re.compile(r"(network|variable|probability)\b(.*)", re.S | re.I)
_TYPE = re.compile(r"type\s++discrete\s*+\[\s*+(\d{1,9})\s*+\]\s*+\{([^{}]*+)\}", re.I)
_BARE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


def read_bif(raw: bytes) -> Contents:
    """The states and the tables that a BIF file declares."""
    source = Source(raw, _SKIPPED)
    variables, bodies = [], []
    for head, body in source.blocks():
        if not (found := _HEAD.match(head)):
            raise source.error(
                f"expected network, variable or probability, not {head.strip()!r:.40}"
            )
        if (kind := found[1].lower()) == "variable":
            variables.append(_variable(source, found[2], body))
        elif kind == "probability":
            inside = found[2].strip()
            bracketed = inside[:1] + inside[-1:] == "()"
            if not (bracketed and (family := source.names(inside[1:-1].replace("|", " ")))):
                raise source.error("expected probability ( child | parents )")
            bodies.append((family, body))
    states = states_by_name(variables)
    return states, (_table(source, family, body, states) for family, body in bodies)


def write_bif(variables: list[Spelled]) -> bytes:
    """The text of a BIF file."""
    return "".join(_lines(variables)).encode()


def _variable(source: Source, head: str, body: str) -> tuple[str, list[str]]:
    if len(names := source.names(head)) != 1:
        raise source.error(
            f"a variable has one name, in quotes if it holds spaces, not {names!r:.60}"
        )
    if not (found := _TYPE.search(body)):
        raise source.error(f"{names[0]!r} needs `type discrete [n] {{...}}`; no other is supported")
    labels = source.names(found[2], int(found[1]))
    if len(labels) != int(found[1]):
        raise source.error(f"{names[0]!r} declares {found[1]} states but lists {len(labels)}")
    return names[0], labels


def _table(
    source: Source, family: list[str], body: str, states: dict[str, tuple[str, ...]]
) -> Declared:
    name, *parents = family
    *axes, own = states_of(name, parents, states)
    places = [(len(axis), {label: i for i, label in enumerate(axis)}) for axis in axes]
    numbers: list[str] = []
    rows: dict[int, int] = {}  # the default is row -1
    whole = None
    for statement in body.split(";"):
        key, bracket, values = statement.rpartition(")")
        key = key.lstrip()
        if bracket and key[:1] == "(":
            labels, row = source.names(key[1:], len(axes)), 0
            try:
                for label, (size, place) in zip(labels, places, strict=True):
                    row = row * size + place[label]
            except (KeyError, ValueError):
                raise _unknown_row(name, labels, axes) from None
            found = values.replace(",", " ").split()
        else:
            word, *found = statement.replace(",", " ").split() or ["property"]
            row, labels = -1, [word]
            if (word := word.lower()) == "property":
                continue
            if word == "table" and whole is None:
                whole = found
                continue
            if word != "default":
                raise FormatError(f"the table of {name!r} has the unexpected {word!r:.40}")
        if row in rows or len(found) != len(own):
            problem = "twice" if row in rows else f"with {len(found)} numbers, not {len(own)}"
            raise FormatError(
                f"the table of {name!r} gives the row ({', '.join(labels)}) {problem}"
            )
        rows[row] = len(rows)
        numbers += found
    default = rows.pop(-1, None)
    if whole is None:
        return Declared(name, parents, numbers, rows=rows, default=default)
    if rows:
        raise FormatError(f"{name!r} has both a whole table and single rows")
    return Declared(name, parents, whole, child_slowest=True)


def _unknown_row(name: str, labels: list[str], axes: list[tuple[str, ...]]) -> FormatError:
    wrong = [
        f"for {x!r} {nearest(x, axis[:5000])}" for x, axis in zip(labels, axes) if x not in axis
    ]
    why = wrong[0] if wrong else f"it has {len(axes)} parents"
    return FormatError(f"the table of {name!r} has no row ({', '.join(labels):.200}); {why}")


def _lines(variables: list[Spelled]) -> Iterator[str]:
    labels = {x.name: list(map(_quoted, x.states)) for x in variables}
    yield "network unknown {\n}\n"
    for x in variables:
        yield f"variable {_quoted(x.name)} {{\n"
        yield f"  type discrete [ {len(x.states)} ] {{ {', '.join(labels[x.name])} }};\n}}\n"
    for x in variables:
        parents = f" | {', '.join(map(_quoted, x.parents))}" if x.parents else ""
        yield f"probability ( {_quoted(x.name)}{parents} ) {{\n"
        for key, row in zip(product(*(labels[parent] for parent in x.parents)), x.rows):
            start = f"({', '.join(key)})" if key else "table"
            yield f"  {start} {', '.join(row)};\n"
        yield "}\n"


def _quoted(text: str) -> str:
    if '"' in text:
        raise FormatError(f"BIF cannot hold the quotation mark in {text!r}; write XMLBIF (.xml)")
    return text if _BARE.fullmatch(text) else f'"{text}"'
