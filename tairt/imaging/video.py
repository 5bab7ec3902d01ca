"""`Video`: an MP4 or GIF file that is written frame by frame."""

import contextlib
import itertools
import math
import warnings
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from tairt.core import timing, validation
from tairt.core.color import convert_to_rgb
from tairt.core.errors import Error, Notice, error_context, make_unknown_name_error
from tairt.core.types import Array, PathLike
from tairt.imaging.ffmpeg import FfmpegEncoder
from tairt.imaging.frame import Frame
from tairt.io.output_files import OutputSet

VIDEO_SUFFIXES = (".mp4", ".gif")
MAX_GIF_FPS = 50  # browsers replace a frame delay below 20 ms by 100 ms


class Video:
    """Write an .mp4 or a .gif frame by frame: `with Video("out.mp4") as video: video.write(frame)`.

    The file appears when the block ends. `frames` counts the frames written so far.
    fps: frames per second. Above 50, a GIF drops frames to keep its duration, with a `Notice`.
    keep_partial: if the block raises an exception, save the frames written so far as out.partial.mp4.
    """

    def __init__(self, path: PathLike, fps: float = 30, *, keep_partial: bool = True) -> None:
        self.path = validation.to_path(path)
        with error_context(path):
            if self.path.suffix.lower() not in VIDEO_SUFFIXES:
                raise make_unknown_name_error("video format", self.path.suffix, VIDEO_SUFFIXES)
        with error_context("fps"):
            self.fps = validation.to_number(fps, 0.001, 1000)
        self.frames = 0
        self._outputs = OutputSet(named=[self.path])
        self._keep_partial = keep_partial
        self._is_gif = self.path.suffix.lower() == ".gif"
        self._encoded_fps = min(self.fps, MAX_GIF_FPS) if self._is_gif else self.fps
        self._encoder: FfmpegEncoder | None = None
        self._frame_shape: tuple[int, ...] = ()
        if self._encoded_fps < self.fps:
            message = f"fps {self.fps:g} exceeds {MAX_GIF_FPS}, the maximum of a GIF, so some frames are dropped"
            warnings.warn(message, Notice, stacklevel=2)

    @timing.measure_phase("write")
    def write(self, frame: Frame | Array) -> None:
        """Append a `Frame`, or a uint8 sRGB array (H, W, 3) with row 0 at the top. It is encoded in the background."""
        with error_context(self.path):
            pixels = convert_to_rgb(frame.image(alpha=False) if isinstance(frame, Frame) else np.array(frame))
            if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
                raise Error(f"expected a Frame or a uint8 array (H, W, 3), got {pixels.dtype} {pixels.shape}")
            if self.frames == 0:
                height, width, _ = self._frame_shape = pixels.shape
                self._encoder = FfmpegEncoder(self.path.parent, (width, height), self._encoded_fps, self._is_gif)
            if self._encoder is None:
                raise Error("the video is closed")
            if pixels.shape != self._frame_shape:
                raise Error(f"frame {self.frames} has the shape {pixels.shape}, but frame 0 has {self._frame_shape}")
            rate_ratio = self._encoded_fps / self.fps
            if math.floor(self.frames * rate_ratio) > math.floor((self.frames - 1) * rate_ratio):
                self._encoder.write_frame(pixels)
            self.frames += 1

    def close(self) -> None:
        """Complete the file. The `with` statement calls this."""
        if self.frames == 0:
            raise Error(f"{self.path}: a video needs at least one frame")
        self._save_as(self._outputs, self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error_type is None:
                self.close()
            elif self._keep_partial and self._encoder:
                with contextlib.suppress(Error):  # the block's exception is the one to report
                    self._save_partial()
        finally:
            self._close_encoder()

    @timing.measure_phase("write")
    def _save_as(self, outputs: OutputSet, path: Path) -> None:
        if self._encoder is None:
            return
        try:
            with error_context(path):
                temporary_path = self._encoder.finish_file()
            outputs.move_file(temporary_path, path)
        finally:
            self._close_encoder()

    def _save_partial(self) -> None:
        """Save as NAME.partial, or as NAME.partial_2 and so on where the output policy protects an existing file."""
        for number in itertools.count(1):
            path = self.path.with_stem(f"{self.path.stem}.partial" + (f"_{number}" if number > 1 else ""))
            try:
                outputs = OutputSet(derived=[path])
            except Error:
                if not path.exists():
                    raise
            else:
                break
        self._save_as(outputs, path)
        warnings.warn(f"the first {self.frames} frames are saved as {path}", Notice, stacklevel=3)

    def _close_encoder(self) -> None:
        if self._encoder:
            self._encoder.close()
            self._encoder = None
