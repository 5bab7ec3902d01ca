"""Taichi never rewrites a file of its index, so tairt empties a damaged cache."""

import hashlib

import pytest

from tairt.device.kernel_cache import KernelCache

KEY = b"T" + b"a" * 64
KERNEL = bytes(24) + b"code" + hashlib.sha256(b"code").hexdigest().encode()


def encode_size(size):
    return size.to_bytes(8, "little")


@pytest.mark.parametrize(
    ("content", "is_intact"),
    [(KERNEL, True), (KERNEL[:50], False), (KERNEL.replace(b"code", b"\0\0\0\0"), False), (None, False)],
    ids=["intact", "truncated", "overwritten", "missing"],
)
def test_index_is_removed_only_if_one_of_its_files_is_damaged(tmp_path, monkeypatch, content, is_intact):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    directory = KernelCache("taichi").prepare_directory()
    entry = 2 * (encode_size(len(KEY)) + KEY) + encode_size(len(KERNEL))
    (directory / "ticache.tcb").write_bytes(encode_size(8 + len(entry)) + entry)
    if content:
        (directory / f"{KEY.decode()}.tic").write_bytes(content)
    assert KernelCache("taichi").prepare_directory() == directory
    assert len(list(directory.glob("*.t??"))) == (2 if is_intact else 0)
