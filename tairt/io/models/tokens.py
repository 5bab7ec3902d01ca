"""Splits the text of a model file into lines and tokens with array operations, so that no reader loops over lines."""

import re
from contextlib import suppress

import numpy as np

from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.parsing import decode_text

SPACE = ord(" ")
NEWLINE = ord("\n")
NON_ASCII_SEPARATORS = ("\ufeff".encode(), "\u00a0".encode())  # The byte order mark and the no-break space.
# Before 2015, MSVC printed 1.#INF, 1.#IND, 1.#QNAN and 1.#SNAN, rounded to the precision as if they were digits.
MSVC_NON_FINITE_PATTERN = re.compile(rb"1\.#(?:[IJQRS][A-Z]*\d*(?:E[-+]\d+)?)(?!\S)", re.IGNORECASE)
KEYWORD_BYTES = 8  # The maximum length of a keyword.
CHUNK_BYTES = 1 << 20
MAX_EXACT_INTEGER = 1 << 53


def _create_range_mask(starts: Array, ends: Array) -> Array:
    """Return the mask of the sorted, disjoint ranges [starts, ends) within [starts[0], ends[-1])."""
    has_gap = starts[1:] != ends[:-1]
    edges = np.column_stack([starts[np.append(True, has_gap)], ends[np.append(has_gap, True)]]).ravel()
    return np.repeat(np.arange(len(edges) - 1) % 2 == 0, np.diff(edges))


def expand_ranges(starts: Array, counts: Array) -> Array:
    """Concatenate the integer ranges [starts, starts + counts)."""
    indices = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    indices += np.arange(len(indices))
    return indices


def _normalize_text(content: bytes) -> bytes:
    """Normalize line ends, non-ASCII separators and MSVC's non-finite numbers, without changing any offset."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
    if not content.isascii():
        for separator in NON_ASCII_SEPARATORS:
            content = content.replace(separator, b" " * len(separator))
    if content.find(b".#", 0, content.rfind(b"#") + 1) >= 0:
        content = MSVC_NON_FINITE_PATTERN.sub(lambda match: b"nan".ljust(len(match[0])), content)
    return content


def _join_continuation_lines(content: bytes) -> bytes:
    """Replace each backslash that ends a line, and its newline, with spaces, unless it is in a comment."""

    def replace_match(match: re.Match[bytes]) -> bytes:
        is_comment = b"#" in content[content.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        return match[0] if is_comment else b" " * len(match[0])

    return re.sub(rb"\\[ \t]*\n", replace_match, content) if b"\\" in content else content


def _parse_chunk(chunk: bytes, is_integer: bool) -> Array:
    if is_integer:
        return np.fromstring(chunk, np.int64, sep=" ")
    if b"." not in chunk:  # Integers are parsed several times faster.
        with suppress(ValueError):
            integers = np.fromstring(chunk, np.int64, sep=" ")
            if -MAX_EXACT_INTEGER < integers.min() <= integers.max() < MAX_EXACT_INTEGER:
                return integers
    return np.fromstring(chunk, sep=" ")


class TokenizedText:
    """The whitespace-separated tokens of `content`, without `#` comments.

    has_continuations: whether a backslash at the end of a line joins it to the next.
    first_line_number: the number of the first line of `content`, for error messages.

    Attributes:
        characters: uint8, a padded copy of the text in which all separators and comments are spaces or newlines.
        offsets: (T + 1,), the index in `characters` of each token, and of the end.
        first_tokens, token_counts: (L,), the first token and the token count of each line that is not blank.
    """

    def __init__(self, content: bytes, has_continuations: bool = False, first_line_number: int = 1) -> None:
        self._content = content
        self._first_line_number = first_line_number
        content = _normalize_text(content)
        if has_continuations:
            content = _join_continuation_lines(content)
        self.characters = np.frombuffer(bytearray().join([b"\n", content, b"\n", b" " * KEYWORD_BYTES]), np.uint8)
        controls = np.flatnonzero(self.characters < SPACE)
        is_newline = self.characters[controls] == NEWLINE
        self.characters[controls[~is_newline]] = SPACE
        self._newlines = controls[is_newline]
        if (last_comment := content.rfind(b"#")) >= 0:
            self._erase_comments(last_comment + 2)
        is_token = self.characters > SPACE
        is_token[-1] = True
        self.offsets = np.flatnonzero(is_token[1:] > is_token[:-1])
        self.offsets += 1
        line_tokens = self.offsets.searchsorted(self._newlines)
        token_counts = np.diff(line_tokens)
        self.first_tokens = line_tokens[:-1][token_counts > 0]
        self.token_counts = token_counts[token_counts > 0]

    def _erase_comments(self, search_end: int) -> None:
        starts = np.flatnonzero(self.characters[:search_end] == ord("#"))
        ends, first_indices = np.unique(self._newlines[self._newlines.searchsorted(starts)], return_index=True)
        self.characters[starts[0] : ends[-1]][_create_range_mask(starts[first_indices], ends)] = SPACE

    def match_keyword(self, tokens: Array, keyword: str) -> Array:
        """Return whether each of `tokens` (N,) equals the lowercase `keyword`, in any letter case."""
        offsets = self.offsets[tokens]
        words = np.ndarray(len(self.characters) - KEYWORD_BYTES + 1, "<u8", self.characters, strides=(1,))
        is_match = self.characters[offsets] | 0x20 == ord(keyword[0])
        candidates = np.flatnonzero(is_match)
        offsets = offsets[candidates]
        prefixes = (words[offsets] | np.uint64(0x2020202020202020)) & np.uint64((1 << 8 * len(keyword)) - 1)
        is_equal = prefixes == np.uint64(int.from_bytes(keyword.encode(), "little"))
        is_match[candidates] = is_equal & (self.characters[offsets + len(keyword)] <= SPACE)
        return is_match

    def get_token(self, token: int) -> str:
        """Return the text of `token`."""
        return decode_text(self.characters[self.offsets[token] : self.offsets[token + 1]].tobytes().strip())

    def get_arguments(self, tokens: Array, keyword: str) -> list[bytes]:
        """Return the rest of the line after each of `tokens` (N,), which are `keyword`, with any `#` and its text."""
        starts = self.offsets[tokens] + len(keyword)
        ends = self._newlines[self._newlines.searchsorted(starts)]
        arguments = [
            self._content[start - 1 : end - 1].strip()
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        return [re.sub(rb"\\[ \t]*[\r\n]+", b" ", text) if b"\\" in text else text for text in arguments]

    def describe_offset(self, offset: int) -> str:
        """Return "line N" for an index in `characters`."""
        newline_count = len(re.findall(rb"\r\n?|\n", self._content[: offset - 1]))
        return f"line {self._first_line_number + newline_count}"

    def describe_token(self, token: int) -> str:
        """Return "line N" for `token`."""
        return self.describe_offset(self.offsets[token])

    def extract_bytes(self, starts: Array, ends: Array) -> bytes:
        """Concatenate the sorted, disjoint ranges [starts, ends) of `characters`."""
        if not len(starts):
            return b""
        characters = self.characters[starts[0] : ends[-1]]
        is_contiguous = np.array_equal(starts[1:], ends[:-1])
        return (characters if is_contiguous else characters[_create_range_mask(starts, ends)]).tobytes()

    def parse_fields(self, starts: Array, ends: Array, is_integer: bool = False) -> Array:
        """Parse one number, float64 or int64, from each range [starts, ends) of `characters` after its first byte.

        The first byte is the separator that precedes the number.
        """
        self.characters[starts] = SPACE
        return self._parse_ranges(starts, ends, np.ones(len(starts), np.int8), is_integer)

    def parse_rows(self, first_tokens: Array, column_count: int) -> Array:
        """Parse `column_count` tokens from each of `first_tokens` (N,) on, into float64 (N, column_count)."""
        return self.parse_tokens(first_tokens, np.full(len(first_tokens), column_count)).reshape(-1, column_count)

    def parse_tokens(self, first_tokens: Array, counts: Array) -> Array:
        """Parse the sorted, disjoint token ranges [first_tokens, first_tokens + counts) into one float64 array."""
        return self._parse_ranges(
            self.offsets[first_tokens] - 1, self.offsets[first_tokens + counts] - 1, counts, False
        )

    def _parse_ranges(self, starts: Array, ends: Array, counts: Array, is_integer: bool) -> Array:
        numbers = np.empty(counts.sum(), np.int64 if is_integer else np.float64)
        first = 0
        number_count = 0
        while first < len(starts):
            last = int(starts.searchsorted(starts[first] + CHUNK_BYTES))
            ranges = (starts[first:last], ends[first:last])
            expected_count = counts[first:last].sum()
            chunk = self.extract_bytes(*ranges)
            try:
                # NumPy parses a lone sign, or only spaces, as an integer.
                values = _parse_chunk(chunk + b" 0", is_integer)[:-1]
            except ValueError:
                values = None
            if values is None or len(values) != expected_count:
                raise self._create_number_error(*ranges, is_integer)
            numbers[number_count : number_count + expected_count] = values
            number_count += expected_count
            first = last
        return numbers

    def _create_number_error(self, starts: Array, ends: Array, is_integer: bool) -> Error:
        description = "an integer" if is_integer else "a number"
        for start, end in zip(starts, ends, strict=True):
            for token in self.characters[start:end].tobytes().split() or [b""]:
                with suppress(ValueError):
                    if len(_parse_chunk(token + b" 0", is_integer)) == 2:
                        continue
                return Error(
                    f"{self.describe_offset(start + 1)}: expected {description}, got {decode_text(token)[:40]!r}"
                )
        return Error(f"{self.describe_offset(starts[0] + 1)} or a later one: expected {description}")
