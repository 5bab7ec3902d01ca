import numpy as np
import pytest
from pycocotools import mask as coco_masks

from tairt.imaging.masks import encode_masks

RNG = np.random.default_rng(0)
ID_IMAGES = {
    "noise": RNG.integers(-1, 4, (13, 17)),
    "blocks": np.kron(RNG.integers(-1, 5, (6, 5)), np.ones((70, 90), int)),
    "full": np.full((300, 200), 7),
    "one row": RNG.integers(-1, 2, (1, 40)),
    "one column": RNG.integers(-1, 2, (40, 1)),
    "run across columns": np.array([[-1, 0], [-1, -1], [0, -1]]),
    "long runs": np.pad([[0, 1], [1, 0]], (1500, 0), constant_values=-1),
}


@pytest.mark.parametrize("ids", ID_IMAGES.values(), ids=ID_IMAGES)
def test_encoded_masks_equal_those_of_pycocotools(ids):
    masks = encode_masks(ids)
    assert list(masks) == np.unique(ids[ids >= 0]).tolist()
    for value, mask in masks.items():
        expected = coco_masks.encode(np.asfortranarray(ids == value, np.uint8))
        assert mask.counts == expected["counts"].decode()
        assert mask.area == coco_masks.area(expected)
        assert list(mask.box) == coco_masks.toBbox(expected).tolist()


def test_image_without_objects_has_no_masks():
    assert encode_masks(np.full((4, 4), -1)) == {}
