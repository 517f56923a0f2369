"""The syntax that BIF and NET share: comments, quoted names, and `head { body }` blocks.

Every pattern here is possessive or anchored, so the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator

from bayesfold.errors import FormatError

_BLOCK = re.compile(r"\s*+([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}[\s;]*+")
_QUOTED = "\x00"


class Source:
    """A text with its comments gone and each quoted string set aside, so that splitting is safe."""

    def __init__(self, raw: bytes, skipped: re.Pattern[str]) -> None:
        """`skipped` matches a comment, or a quoted string with its contents as group 1."""
        text = raw.decode("utf-8-sig", "surrogateescape")  # an odd byte matters only in a name
        if _QUOTED in text:
            raise FormatError("it is not UTF-8 text, since it holds a zero byte; save it as that")
        self._strings: list[str] = []
        self.text = skipped.sub(self._set_aside, text.replace("\r\n", "\n").replace("\r", "\n"))
        self._at = 0

    def blocks(self) -> Iterator[tuple[str, str]]:
        """The head and the body of each block."""
        end = len(self.text.rstrip())
        while self._at < end:
            if not (found := _BLOCK.match(self.text, self._at)):
                raise self.error("expected a block such as `name { ... }`, with its closing brace")
            yield found[1], found[2]
            self._at = found.end()

    def names(self, text: str, count: int | None = None) -> list[str]:
        """The names in a list, split at commas and spaces, or at commas alone to give `count`."""
        words = text.replace(",", " ").split()
        if count is not None and len(words) != count and text.count(",") == count - 1:
            words = [word.strip() for word in text.split(",")] if _QUOTED not in text else words
        if _QUOTED in text:
            return [self._strings[int(w[1:])] if w[0] == _QUOTED else w for w in words]
        return words

    def error(self, problem: str) -> FormatError:
        """An error in the block that is being read."""
        start = len(self.text) - len(self.text[self._at :].lstrip())
        line = self.text.count("\n", 0, start) + 1
        return FormatError(f"line {line}: {problem}")

    def _set_aside(self, found: re.Match[str]) -> str:
        lines = "\n" * found[0].count("\n")
        if found[1] is None:
            return " " + lines
        self._strings.append(found[1])
        return f" {_QUOTED}{len(self._strings) - 1} {lines}"
