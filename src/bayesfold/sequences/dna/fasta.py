"""DNA as text: FASTA files, and the stretches between ambiguous letters."""

import gzip
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import whitespace
from typing import BinaryIO, cast

from bayesfold.errors import FormatError, InvalidInput

# IUPAC's ambiguity codes, masks and alignment gaps all end a stretch. RNA's U is read as T.
_BASES, _BREAKS = b"ACGTUacgtu", b"RYSWKMBDHVNXryswkmbdhvnx-.*"
_CLEAN = bytes(
    b"ACGTTACGTT"[_BASES.index(byte)] if byte in _BASES else ord(" " if byte in _BREAKS else "?")
    for byte in range(256)
)


def read_fasta(path: str | os.PathLike[str]) -> Sequence[str]:
    """The upper-case stretches between ambiguous letters and record ends. It may be gzipped.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "two.fa").write_text(">one\\nACgtNAC\\n>two\\nGTa\\n")
    ...     read_fasta(Path(folder, "two.fa"))
    ('ACGT', 'AC', 'GTA')
    """
    from dnaio import FileFormatError

    try:
        return tuple(stretch for text in _records(Path(path)) for stretch in stretches(text))
    except (
        FileFormatError,
        InvalidInput,
        ValueError,
        EOFError,
        gzip.BadGzipFile,
        zlib.error,
    ) as error:
        raise FormatError(f"{Path(path).name} is not FASTA of DNA: {error}") from None


def stretches(text: str) -> list[str]:
    """The runs of unambiguous bases, in upper case. White space is no break."""
    raw = text.encode("ascii", "replace")
    clean = raw.translate(_CLEAN, whitespace.encode())
    if b"?" in clean:
        allowed = (_BASES + _BREAKS).decode() + whitespace
        raise InvalidInput(f"{text.lstrip(allowed)[0]!r} is neither a base nor an ambiguity code")
    return clean.decode().split() if b" " in clean or not clean else [clean.decode()]


def _records(path: Path) -> Iterator[str]:
    import dnaio

    with path.open("rb") as raw:
        stream = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
        stream.read(len(BOM_UTF8) if stream.peek(3).startswith(BOM_UTF8) else 0)
        # Names are not needed, and dnaio's own records would refuse one with an accent.
        with dnaio.FastaReader(
            cast("BinaryIO", stream), sequence_class=lambda _, text, __: text
        ) as reader:
            yield from cast("Iterator[str]", reader)
            if not reader.number_of_records:
                raise InvalidInput("it holds no records")
