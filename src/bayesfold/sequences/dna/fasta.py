"""DNA as text: FASTA files, and the stretches between ambiguous letters."""

import os
from codecs import BOM_UTF8
from collections.abc import Sequence
from math import inf
from pathlib import Path
from string import whitespace

from bayesfold.data.files import read_bytes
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
    file = Path(path)
    try:
        lines = read_bytes(file, inf).removeprefix(BOM_UTF8).splitlines()
        if not next(filter(bytes.strip, lines), b"").lstrip().startswith(b">"):
            raise InvalidInput("it does not begin with a record's >name")
        # Names are not needed. Like an ambiguous letter, each ends a stretch.
        text = b"".join(b"N" if line.lstrip().startswith(b">") else line for line in lines)
        return tuple(stretches(text.decode("latin-1")))
    except (InvalidInput, FormatError) as error:
        raise FormatError(f"{file.name} is not FASTA of DNA: {error}") from None


def stretches(text: str) -> list[str]:
    """The runs of unambiguous bases, in upper case. White space is no break."""
    raw = text.encode("ascii", "replace")
    clean = raw.translate(_CLEAN, whitespace.encode())
    if b"?" in clean:
        allowed = (_BASES + _BREAKS).decode() + whitespace
        raise InvalidInput(f"{text.lstrip(allowed)[0]!r} is neither a base nor an ambiguity code")
    return clean.decode().split() if b" " in clean or not clean else [clean.decode()]
