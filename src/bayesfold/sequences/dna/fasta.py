"""DNA as text: FASTA files, and the stretches between ambiguous letters."""

import os
from codecs import BOM_UTF8
from collections.abc import Sequence
from io import BytesIO
from string import whitespace

from bayesfold.data.files import Oversized, as_path, read_bytes
from bayesfold.errors import FormatError, InvalidInput, checked_limit

# IUPAC's ambiguity codes, masks and alignment gaps all end a stretch. RNA's U is read as T.
_BASES, _BREAKS = b"ACGTUacgtu", b"RYSWKMBDHVNXryswkmbdhvnx-.*"
_CLEAN = bytes(
    b"ACGTTACGTT"[_BASES.index(byte)] if byte in _BASES else ord(" " if byte in _BREAKS else "?")
    for byte in range(256)
)


def read_fasta(path: str | os.PathLike[str], *, limit: float = 4_000_000_000) -> Sequence[str]:
    """The upper-case stretches between ambiguous letters and record ends. It may be gzipped.

    The file may hold `limit` bytes once unzipped. A human genome has about 3.3 billion.

    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "two.fa").write_text(">one\\nACgtNAC\\n>two\\nGTa\\n")
    ...     read_fasta(Path(folder, "two.fa"))
    ('ACGT', 'AC', 'GTA')
    """
    file, limit = as_path(path), checked_limit(limit)
    try:
        return _records(read_bytes(file, limit).removeprefix(BOM_UTF8).replace(b"\r", b"\n"))
    except Oversized as error:
        raise Oversized(f"{file.name}: {error}") from None
    except (InvalidInput, FormatError) as error:
        raise FormatError(f"{file.name} is not FASTA of DNA: {error}") from None


def _records(raw: bytes) -> Sequence[str]:
    if next(filter(None, map(bytes.strip, BytesIO(raw))), b"")[:1] not in (b">", b";"):
        raise InvalidInput("it does not begin with a record's >name")
    found, text = [], bytearray()
    for line in filter(None, map(bytes.strip, BytesIO(raw))):
        if line[0] not in b">;":
            text += line
        elif line.startswith(b">"):  # names are not needed, but each ends a stretch
            text += b"N"
            if len(text) > 1 << 20:  # a part at a time, since cleaning makes several copies
                found += stretches(text.decode("latin-1"))
                text.clear()
    return (*found, *stretches(text.decode("latin-1")))


def stretches(text: str) -> list[str]:
    """The runs of unambiguous bases, in upper case. White space is no break."""
    raw = text.encode("ascii", "replace")
    clean = raw.translate(_CLEAN, whitespace.encode())
    if b"?" in clean:
        allowed = (_BASES + _BREAKS).decode() + whitespace
        raise InvalidInput(f"{text.lstrip(allowed)[0]!r} is neither a base nor an ambiguity code")
    return clean.decode().split() if b" " in clean or not clean else [clean.decode()]
