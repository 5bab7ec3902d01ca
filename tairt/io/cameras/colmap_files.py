"""The records of COLMAP's binary and text files."""

import struct
from collections.abc import Iterator
from typing import Any

from tairt.core.errors import Error
from tairt.io.parsing import decode_text


class BinaryReader:
    """Reads the little-endian values of a file that is a count, followed by that many records."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._offset = 0

    def iterate_records(self) -> Iterator[str]:
        """Yield the location of each record, which the caller then reads."""
        (record_count,) = self.read_values("Q")
        for index in range(record_count):
            yield f"record {index + 1} of {record_count}"
        if self._offset != len(self._content):
            raise Error(f"{len(self._content) - self._offset:,} bytes follow the last record")

    def skip_bytes(self, byte_count: int) -> None:
        self._offset += byte_count
        if self._offset > len(self._content):
            raise Error(f"the file is truncated at {len(self._content):,} bytes")

    def read_values(self, layout: str) -> tuple[Any, ...]:
        """Read the values of the `struct` format `layout`, which has no padding."""
        offset = self._offset
        self.skip_bytes(struct.calcsize(f"<{layout}"))
        return struct.unpack_from(f"<{layout}", self._content, offset)

    def read_string(self) -> str:
        """Read a string that ends with a NUL byte."""
        end = self._content.find(b"\0", self._offset)
        return decode_text(self.read_values(f"{(end if end >= 0 else len(self._content)) - self._offset}sx")[0])


def iterate_lines(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield the location and the stripped text of each line that is not a comment."""
    for line_number, line in enumerate(map(str.strip, decode_text(content).split("\n")), 1):
        if not line.startswith("#"):
            yield f"line {line_number}", line
