"""Selects and formats the tick values of a scale."""

import math
from decimal import Decimal
from typing import NamedTuple

STEP_MANTISSAS = (1, 2, 5)
MIN_TICK_COUNT = 2
# A common factor replaces the leading or trailing zeros of labels whose largest magnitude is outside this range.
PLAIN_EXPONENTS = range(-3, 5)
# A range that comes from float32 data still gets the tick at its end, if that is within this fraction of it.
END_TOLERANCE = Decimal("1e-6")
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Ticks(NamedTuple):
    """Increasing `values` with their `labels`. `factor_label` is the labels' common power of ten, or ""."""

    values: list[float]
    labels: list[str]
    factor_label: str


def _list_multiples(lower: Decimal, upper: Decimal, step: Decimal) -> list[Decimal]:
    tolerance = END_TOLERANCE * (upper - lower)
    indices = range(math.ceil((lower - tolerance) / step), math.floor((upper + tolerance) / step) + 1)
    return [index * step for index in indices]


def select_ticks(start: float, end: float, max_count: int) -> Ticks:
    """Select the multiples of 1, 2 or 5 times a power of ten between the different values `start` and `end`.

    The step is the smallest that gives at most `max_count` ticks, unless that would leave fewer than two.
    """
    lower, upper = sorted((Decimal(start), Decimal(end)))
    exponent = (upper - lower).adjusted()
    steps = [Decimal(mantissa).scaleb(exponent + offset) for offset in (-2, -1, 0) for mantissa in STEP_MANTISSAS]
    values: list[Decimal] = []
    for candidate_step in reversed(steps):
        candidates = _list_multiples(lower, upper, candidate_step)
        if len(candidates) > max_count and len(values) >= MIN_TICK_COUNT:
            break
        values = candidates
        step = candidate_step

    magnitude = max(abs(value) for value in values).adjusted()
    is_plain = magnitude in PLAIN_EXPONENTS or step.adjusted() <= 1 < magnitude
    factor_exponent = 0 if is_plain else magnitude
    decimal_count = max(factor_exponent - step.adjusted(), 0)
    labels = [f"{value.scaleb(-factor_exponent):.{decimal_count}f}".replace("-", "\N{MINUS SIGN}") for value in values]
    factor_label = "" if is_plain else "\N{MULTIPLICATION SIGN}10" + str(factor_exponent).translate(SUPERSCRIPTS)
    return Ticks([float(value) for value in values], labels, factor_label)
