"""Reading a file, whether or not it is gzipped."""

import gzip
import zlib
from pathlib import Path

from bayesfold.errors import FormatError, TooLarge


class Oversized(FormatError, TooLarge):
    """A file, or the tables that it declares, past the limit."""


def read_bytes(file: Path, limit: float, *, zipped: bool = False) -> bytes:
    """What a file holds, unzipped if it is or should be gzipped: `limit` bytes at most."""
    blocks, size = [], 0
    with file.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if zipped or raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            while size <= limit and (block := stream.read(1 << 16)):
                blocks.append(block)
                size += len(block)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise FormatError(f"it is not whole gzip data: {error}") from None
    if size > limit:
        raise Oversized(f"it holds more than {limit:,.0f} bytes; pass a larger limit= to read it")
    return b"".join(blocks)
