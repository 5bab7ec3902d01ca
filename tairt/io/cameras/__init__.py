"""Camera files, with a module for each format."""

from tairt.io.cameras.load import load_cameras
from tairt.io.cameras.transforms_json import encode_cameras

__all__ = ["encode_cameras", "load_cameras"]
