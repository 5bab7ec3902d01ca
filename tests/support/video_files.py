"""Reads the videos that tests write."""

import imageio_ffmpeg
import numpy as np


def read_video_metadata(path):
    return next(imageio_ffmpeg.read_frames(str(path)))


def read_video_frames(path):
    """Return the frames as uint8 (N, H, W, 3)."""
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(content, np.uint8).reshape(height, width, 3) for content in reader])
