import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tairt.core.ticks import select_ticks


@pytest.mark.parametrize(
    ("start", "end", "labels", "factor_label"),
    [
        (0, 1, "0.0 0.2 0.4 0.6 0.8 1.0", ""),
        (10, 0, "0 2 4 6 8 10", ""),
        (-0.73, 1.2, "-0.5 0.0 0.5 1.0", ""),
        (float(np.float32(0.1)), float(np.float32(0.7)), "0.1 0.2 0.3 0.4 0.5 0.6 0.7", ""),
        (0, 3.1e-5, "0.0 0.5 1.0 1.5 2.0 2.5 3.0", "x10⁻⁵"),
        (0, 8e7, "0 2 4 6 8", "x10⁷"),
        (5400000, 5400003, "5400000.0 5400000.5 5400001.0 5400001.5 5400002.0 5400002.5 5400003.0", ""),
    ],
)
def test_ticks_are_round_numbers_with_equal_precision(start, end, labels, factor_label):
    ticks = select_ticks(start, end, 7)
    assert ticks.labels == labels.replace("-", "\N{MINUS SIGN}").split()
    assert ticks.factor_label == factor_label.replace("x", "\N{MULTIPLICATION SIGN}")


@given(st.floats(-1e30, 1e30), st.floats(-1e30, 1e30), st.integers(1, 9))
def test_any_range_has_distinct_labels_within_it(start, end, max_count):
    if start != end:
        ticks = select_ticks(start, end, max_count)
        assert 2 <= len(set(ticks.labels)) == len(ticks.values) <= max(max_count, 5)
        margin = 2e-6 * abs(end - start)
        assert min(start, end) - margin <= ticks.values[0] <= ticks.values[-1] <= max(start, end) + margin
