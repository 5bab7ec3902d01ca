import imageio.v3 as iio
import numpy as np
import pytest

import tairt
from tairt.core.input_files import register_input, track_inputs
from tairt.io.images import encode_image
from tairt.io.manifest import MANIFEST_NAME, Manifest, ManifestEntry, compute_digest
from tairt.io.output_files import OutputSet, write_outputs
from tests.support.costs import measure_peak_bytes


def write_derived(path, content):
    OutputSet(derived=[path]).write_files({path: content})


def test_named_output_replaces_any_file_and_creates_no_manifest(tmp_path):
    path = tmp_path / "a.obj"
    path.write_text("user content")
    write_outputs({path: b"new"}, named=path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_derived_output_replaces_only_an_unchanged_output(tmp_path):
    path = tmp_path / "a.mtl"
    write_derived(path, b"first")
    write_derived(path, b"second")
    path.write_bytes(b"edited")
    with pytest.raises(tairt.Error, match="modified after tairt wrote it"):
        write_derived(path, b"third")
    assert path.read_bytes() == b"edited"


def test_derived_output_replaces_a_named_output_in_a_directory_with_a_manifest(tmp_path):
    path = tmp_path / "a.exr"
    write_derived(path, b"first")
    write_outputs({path: b"second"}, named=path)
    write_derived(path, b"third")
    assert path.read_bytes() == b"third"


def test_side_file_with_identical_content_needs_no_manifest_entry(tmp_path):
    (tmp_path / "a.mtl").write_bytes(b"same")
    write_outputs({tmp_path / "a.obj": b"new", tmp_path / "a.mtl": b"same"}, named=tmp_path / "a.obj")
    assert (tmp_path / "a.obj").read_bytes() == b"new"


def test_file_that_appears_during_a_job_is_not_replaced(tmp_path):
    path = tmp_path / "a.png"
    outputs = OutputSet(derived=[path])
    path.write_text("user content")
    with pytest.raises(tairt.Error, match="did not write"):
        outputs.write_files({path: b"new"})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["user content"]


def test_kill_between_manifest_entry_and_file_leaves_the_file_replaceable(tmp_path):
    path = tmp_path / "a.exr"
    write_derived(path, b"first")
    Manifest(tmp_path).append(ManifestEntry("a.exr", "", {"a.exr": compute_digest(b"second")}))
    with (tmp_path / MANIFEST_NAME).open("a") as stream:
        stream.write('\n[]\n{"format": 1, "name": "trunc')
    write_derived(path, b"third")
    write_derived(path, b"fourth")
    assert path.read_bytes() == b"fourth"


@pytest.mark.parametrize(("shape", "dtype"), [((9, 9, 3), np.uint8), ((9, 9, 4), np.uint8), ((9, 9), np.uint16)])
def test_png_without_manifest_entry_is_replaced_only_if_tairt_encoded_it(tmp_path, shape, dtype):
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype)
    (tmp_path / "own.png").write_bytes(encode_image(pixels, ".png"))
    iio.imwrite(tmp_path / "other.png", pixels)
    write_derived(tmp_path / "own.png", b"new")
    with pytest.raises(tairt.Error, match="did not write"):
        write_derived(tmp_path / "other.png", b"new")


def test_input_is_not_replaced_even_if_named_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with track_inputs(), pytest.raises(tairt.Error, match="it is an input"):
        register_input(tmp_path / "a.png")
        OutputSet(named=[tmp_path / "link" / "a.png"])


@pytest.mark.parametrize(("derived", "message"), [("link/a.png", "two outputs"), ("a.png/b.png", "conflicts")])
def test_conflicting_outputs_are_rejected(tmp_path, derived, message):
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(tairt.Error, match=message):
        OutputSet([tmp_path / "a.png"], [tmp_path / derived])


def test_manifest_finds_files_that_no_current_entry_has(tmp_path):
    manifest = Manifest(tmp_path)
    for names in (["a.png", "m/0", "m/1"], ["b.png", "m/2", "m/3"], ["a.png", "m/0"], ["b.jpg", "m/2"]):
        manifest.append(ManifestEntry(names[0], "", dict.fromkeys(names, "")))
        manifest.refresh()
    assert manifest.find_outdated_names({"a.png", "b.jpg"}) == {"m/1", "b.png", "m/3"}


def test_manifest_memory_is_close_to_its_file_size(tmp_path):
    for index in range(50):
        names = [f"{index}.png", *(f"mask/{index:06}_{k:06}.png" for k in range(100))]
        Manifest(tmp_path).append(ManifestEntry(names[0], "", {name: compute_digest(name.encode()) for name in names}))

    def read_manifest():
        manifest = Manifest(tmp_path)
        manifest.refresh()
        assert not manifest.find_outdated_names(set(manifest.list_entry_names()))

    assert measure_peak_bytes(read_manifest) < 2 * (tmp_path / MANIFEST_NAME).stat().st_size
