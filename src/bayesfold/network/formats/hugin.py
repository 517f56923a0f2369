"""Hugin's NET language, for networks of discrete chance nodes."""

import re
from itertools import pairwise

from bayesfold.network.formats.blocks import Source
from bayesfold.network.formats.declared import Contents, Declared, states_by_name

_SKIPPED = re.compile(r'"((?:[^"\\]++|\\.?)*+)(?:"|\Z)|%[^\n]*+', re.S)
_CLASS = re.compile(r"\s*+class\s++[^\s{]++\s*+\{")
_PUNCTUATION = str.maketrans("(),|", "    ")
_ESCAPE = re.compile(r'\\(["\\])')


def read_net(raw: bytes) -> Contents:
    """The states and the tables that a NET file declares."""
    source = Source(raw, _SKIPPED)
    if (found := _CLASS.match(source.text)) and (text := source.text.rstrip()).endswith("}"):
        source.text = "\n" * found[0].count("\n") + text[found.end() : -1]
    variables, tables = [], []
    for head, body in source.blocks():
        # A class's own attributes stand loose before its first node.
        words = source.names(head.rpartition(";")[2].translate(_PUNCTUATION))
        pairs = (statement.partition("=") for statement in body.split(";"))
        fields = {key.strip().lower(): value.translate(_PUNCTUATION) for key, _, value in pairs}
        kind = [word.lower() for word in words[:-1]]
        if words[1:] and words[0].lower() == "potential":
            if fields.get("model_data", "").strip() or "data" not in fields:
                raise source.error(f"{words[1]!r} needs a plain table; formulas are not supported")
            tables.append(Declared(words[1], words[2:], fields["data"].split()))
        elif kind in (["node"], ["discrete", "node"]):
            variables.append((words[-1], _states(source, fields)))
        elif [word.lower() for word in words] != ["net"]:
            raise source.error(
                f"only discrete chance nodes are supported, not {' '.join(words)!r:.80}"
            )
    return states_by_name(variables), tables


def _states(source: Source, fields: dict[str, str]) -> list[str]:
    labels = [_ESCAPE.sub(r"\1", label) for label in source.names(fields.get("states", ""))]
    if any(labels):
        return labels
    values = source.names(fields.get("state_values", ""))  # numbered states have blank labels
    intervals = fields.get("subtype", "").strip() == "interval"
    return [f"{low} - {high}" for low, high in pairwise(values)] if intervals else values
