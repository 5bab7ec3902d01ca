"""Best-fit allocation of address ranges, for the heap and for the memory pool."""

import bisect
import weakref
from collections import deque


class RangeAllocator:
    """Tracks the free ranges of an address space that starts at `first_address` and has no upper bound.

    A range is released when its owner is garbage collected. That can occur on any thread, so it only appends to a
    queue, which the next method call processes.
    """

    def __init__(self, first_address: int = 0) -> None:
        self._end_address = first_address  # everything from it on is free
        self._used_size = 0
        # The gaps, which are the free ranges below `_end_address`. No two are adjacent.
        self._gaps: list[tuple[int, int]] = []  # (-size, -start), sorted, so that small gaps are cheap to remove
        self._gap_ends: dict[int, int] = {}  # by start
        self._gap_starts: dict[int, int] = {}  # by end
        self._released_ranges: deque[tuple[int, int]] = deque()

    def find_free_range(self, size: int) -> int:
        """Return the start of the smallest gap of at least `size` units, or else the end address."""
        self._process_releases()
        fitting_count = bisect.bisect_left(self._gaps, (-size, 1))
        return -self._gaps[fitting_count - 1][1] if fitting_count else self._end_address

    def reserve_range(self, address: int, size: int, owner: object) -> None:
        """Mark `size` > 0 units as used until `owner` is garbage collected. `address` is from `find_free_range`."""
        end = address + size
        if address in self._gap_ends:
            gap_end = self._gap_ends[address]
            self._remove_gap(address, gap_end)
            if end < gap_end:
                self._add_gap(end, gap_end)
        else:
            self._end_address = end
        self._used_size += size
        weakref.finalize(owner, self._released_ranges.append, (address, end)).atexit = False

    def get_used_size(self) -> int:
        self._process_releases()
        return self._used_size

    def get_end_address(self) -> int:
        """Return the address after the last used range, or `first_address` if there is none."""
        self._process_releases()
        return self._end_address

    def _process_releases(self) -> None:
        while self._released_ranges:
            start, end = self._released_ranges.popleft()
            self._used_size -= end - start
            merged_start = self._gap_starts.get(start, start)
            merged_end = self._gap_ends.get(end, end)
            if merged_start < start:
                self._remove_gap(merged_start, start)
            if end < merged_end:
                self._remove_gap(end, merged_end)
            if merged_end == self._end_address:
                self._end_address = merged_start
            else:
                self._add_gap(merged_start, merged_end)

    def _add_gap(self, start: int, end: int) -> None:
        bisect.insort(self._gaps, (start - end, -start))
        self._gap_ends[start] = end
        self._gap_starts[end] = start

    def _remove_gap(self, start: int, end: int) -> None:
        del self._gaps[bisect.bisect_left(self._gaps, (start - end, -start))]
        del self._gap_ends[start]
        del self._gap_starts[end]
