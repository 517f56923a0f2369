"""Splitting text in any script into words."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from toolz import concat

from bayesfold.arrays.indexing import chunks
from bayesfold.arrays.logspace import Codes
from bayesfold.data.columns import encode

# ASCII letters go to lower case and ASCII punctuation to spaces. Other bytes are left for later.
_ASCII = bytes(
    code if code > 127 else ord(chr(code).lower() if chr(code).isalnum() or code == 95 else " ")
    for code in range(256)
)
_BREAK = b"\xff"  # never part of UTF-8


class Tokens(NamedTuple):
    """Every occurrence of a word in some texts."""

    vocabulary: Sequence[str]
    words: Codes  # which word it is
    texts: Codes  # which text it is in


def words_in(text: str) -> list[str]:
    """The words, case-folded. In scripts that are written without spaces, each letter is a word."""
    if text.isascii():
        return text.encode().translate(_ASCII).decode().split()
    return _finder()(unicodedata.normalize("NFKC", text).casefold())


def tokens(texts: Sequence[str]) -> Tokens:
    """`words_in` for many texts: split at ASCII breaks, then look at each distinct piece."""
    pieces, codes = encode(concat(_pieces(texts)))
    inner = [
        [] if piece == _BREAK else words_in(piece.decode(errors="surrogatepass"))
        for piece in pieces
    ]
    vocabulary, flat = encode(list(concat(inner)))
    sizes = np.fromiter(map(len, inner), np.intp, len(inner))
    repeats = sizes[codes]
    text = np.cumsum(codes == (pieces.index(_BREAK) if pieces else 0))
    # A piece's words lie together in `flat`; shift each occurrence's run onto them.
    shifts = np.repeat(np.cumsum(sizes)[codes] - np.cumsum(repeats), repeats)
    return Tokens(vocabulary, flat[shifts + np.arange(len(shifts))], np.repeat(text, repeats))


def _pieces(texts: Sequence[str]) -> Iterator[list[bytes]]:
    for part in chunks(len(texts), 4096):
        encoded = [text.encode(errors="surrogatepass") for text in texts[part]]
        yield b" \xff ".join([*encoded, b""]).translate(_ASCII).split()


@cache
def _finder() -> Callable[[str], list[str]]:
    import regex

    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    letter = r"[\p{L}\p{N}_]"
    pattern = rf"[{letter}&&[{unspaced}]]\p{{M}}*|(?:[{letter}--[{unspaced}]]\p{{M}}*)+"
    return regex.compile(pattern, regex.VERSION1).findall
