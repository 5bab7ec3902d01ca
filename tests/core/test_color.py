import numpy as np
import pytest

import tairt
from tairt.core.color import decode_srgb, quantize_to_uint8


def test_quantize_inverts_decode_for_every_srgb_value():
    encoded = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(quantize_to_uint8(decode_srgb(encoded)), encoded)


def test_quantize_clamps_to_the_unit_interval():
    assert quantize_to_uint8(np.array([-1, 0.2, 7]), is_srgb=False).tolist() == [0, 51, 255]


def test_colormap_spans_the_finite_values_and_maps_nan_to_gray():
    colors = tairt.colormap([2, 3, 4, np.nan], "gray")
    np.testing.assert_allclose(colors[:, 0], [0, 0.21404, 1, 0.25], atol=1e-5)


def test_colormap_rejects_an_empty_range():
    with pytest.raises(tairt.Error, match=r"range: expected two different numbers, got \(1, 1\)"):
        tairt.colormap([1, 2], range=(1, 1))
