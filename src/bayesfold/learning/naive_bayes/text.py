"""Splitting text in any script into words."""

import unicodedata
from collections.abc import Callable
from functools import cache

# ASCII letters go to lower case and ASCII punctuation to spaces.
_ASCII = bytes(
    ord(chr(code).lower() if chr(code).isalnum() or code == 95 else " ") for code in range(128)
).ljust(256)


def words_in(text: str) -> list[str]:
    """The words, case-folded. In scripts that are written without spaces, each letter is a word."""
    if text.isascii():
        return text.encode().translate(_ASCII).decode().split()
    return _finder()(unicodedata.normalize("NFKC", text).casefold())


@cache
def _finder() -> Callable[[str], list[str]]:
    import regex

    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    letter = r"[\p{L}\p{N}_]"
    pattern = rf"[{letter}&&[{unspaced}]]\p{{M}}*|(?:[{letter}--[{unspaced}]]\p{{M}}*)+"
    return regex.compile(pattern, regex.VERSION1).findall
