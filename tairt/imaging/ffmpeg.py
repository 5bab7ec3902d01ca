"""Encodes RGB frames as MP4 or GIF, with the ffmpeg executable of imageio-ffmpeg."""

import contextlib
import shutil
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tairt.core.errors import Error
from tairt.core.types import Array
from tairt.io.output_files import TEMPORARY_PREFIX

# The color tags make players display the colors of the PNGs. The quantizer limit keeps noisy frames above 40 dB.
H264_ARGUMENTS = (
    "-vf scale=out_color_matrix=bt709:flags=area+accurate_rnd,format=yuv420p -c:v libx264 -preset veryfast -crf 16 "
    "-qmax 15 -colorspace bt709 -color_primaries bt709 -color_trc iec61966-2-1 -color_range tv -movflags +faststart "
    "movie.mp4"
)
# A GIF's palette is computed from all its frames, which are buffered in a lossless file instead of in memory.
GIF_BUFFER_ARGUMENTS = "-c:v ffv1 frames.nut"
GIF_PASS_ARGUMENTS = (
    "-i frames.nut -vf palettegen -update 1 -frames:v 1 palette.png",
    "-i frames.nut -i palette.png -lavfi paletteuse=dither=bayer:bayer_scale=4 movie.gif",
)


def _find_ffmpeg() -> Path:
    import imageio_ffmpeg

    try:
        executable = imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError:
        raise Error("imageio-ffmpeg has no ffmpeg executable for this platform; install ffmpeg") from None
    return Path(shutil.which(executable) or executable).absolute()


class FfmpegEncoder:
    """An ffmpeg process that encodes frames of `size` (width, height) in a temporary subdirectory of `directory`.

    ffmpeg runs in that subdirectory and sees only fixed file names, because it interprets "%d" and ":" in a path.
    """

    def __init__(self, directory: Path, size: tuple[int, int], fps: float, is_gif: bool) -> None:
        self._is_gif = is_gif
        self._pending_write: Future[None] | None = None
        self._padding = (0, 0) if is_gif else (size[0] % 2, size[1] % 2)  # browsers need even H.264 dimensions
        width, height = np.add(size, self._padding)
        input_arguments = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i pipe:0"
        directory.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            temporary_directory = tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory.absolute())
            self._directory = Path(stack.enter_context(temporary_directory))
            self._log = stack.enter_context(tempfile.TemporaryFile())
            self._writer = ThreadPoolExecutor(1)
            self._process = self._start_process(
                f"{input_arguments} {GIF_BUFFER_ARGUMENTS if is_gif else H264_ARGUMENTS}"
            )
            self._resources = stack.pop_all()

    def write_frame(self, pixels: Array) -> None:
        """Send uint8 `pixels` (H, W, 3) from a background thread, after waiting for the previous frame."""
        if any(self._padding):
            pixels = np.pad(pixels, ((0, self._padding[1]), (0, self._padding[0]), (0, 0)), "edge")
        self._wait_for_write()
        self._pending_write = self._writer.submit(self._write_to_pipe, pixels)

    def finish_file(self) -> Path:
        """Complete the video, and return its temporary path, which is valid until `close`."""
        self._wait_for_write()
        self._wait_for_exit()
        if not self._is_gif:
            return self._directory / "movie.mp4"
        for arguments in GIF_PASS_ARGUMENTS:
            self._process = self._start_process(arguments)
            self._wait_for_exit()
        return self._directory / "movie.gif"

    def close(self) -> None:
        """Stop ffmpeg and delete the temporary files."""
        with self._resources:
            self._process.kill()
            self._writer.shutdown()
            with contextlib.suppress(OSError), self._process:  # closes the pipe and reaps the process
                pass

    def _start_process(self, arguments: str) -> subprocess.Popen[bytes]:
        command = [str(_find_ffmpeg()), "-loglevel", "error", "-nostdin", "-y", *arguments.split()]
        # In its own session, ffmpeg does not receive the terminal's Ctrl-C, so it can still complete a partial video.
        return subprocess.Popen(
            command, cwd=self._directory, stdin=subprocess.PIPE, stderr=self._log, start_new_session=True
        )

    def _write_to_pipe(self, pixels: Array) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(np.ascontiguousarray(pixels).data)
        except BrokenPipeError:
            self._process.wait()
            raise self._make_error() from None

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def _wait_for_exit(self) -> None:
        self._process.communicate()
        if self._process.returncode:
            raise self._make_error()

    def _make_error(self) -> Error:
        self._log.seek(0)
        log_lines = self._log.read().decode(errors="replace").splitlines()
        return Error(f"ffmpeg failed: {log_lines[0] if log_lines else f'exit status {self._process.returncode}'}")
