import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image, ImageSequence

import tairt
from tests.support.video_files import read_video_frames, read_video_metadata


def write_video(path, frames, **options):
    with tairt.Video(path, **options) as video:
        for frame in frames:
            video.write(frame)
    return path


def write_failing_video(path):
    """Write two frames, and then one of another size."""
    with pytest.warns(tairt.Notice, match="partial"), pytest.raises(tairt.Error, match="frame 2 has the shape"):
        write_video(path, [np.zeros((height, 16, 3), np.uint8) for height in (16, 16, 8)])


def test_mp4_preserves_colors_and_pads_odd_dimensions(tmp_path):
    bars = np.repeat([(255, 0, 0), (20, 200, 90), (40, 60, 220), (128, 128, 128)], 16, axis=0).astype(np.uint8)[:63]
    path = write_video(tmp_path / "-a b%d:.mp4", [np.tile(bars, (33, 1, 1))] * 3, fps=12)
    metadata = read_video_metadata(path)
    frames = read_video_frames(path)
    assert (metadata["codec"], metadata["pix_fmt"][:7], metadata["fps"]) == ("h264", "yuv420p", 12)
    assert frames.shape == (3, 34, 64, 3)
    assert np.abs(frames[-1, -1, [8, 24, 40, 63]].astype(int) - bars[8::16]).max() <= 3
    assert list(tmp_path.iterdir()) == [path]


def test_mp4_luma_psnr_of_noise_is_at_least_40_db(tmp_path):
    noise = np.random.default_rng(0).normal(128, 12, (12, 96, 96, 1)).clip(0, 255).astype(np.uint8).repeat(3, axis=-1)
    decoded = read_video_frames(write_video(tmp_path / "a.mp4", noise))
    luma_error = (decoded.astype(float) - noise) @ (0.2126, 0.7152, 0.0722)
    assert 10 * np.log10(255**2 / (luma_error**2).mean(axis=(1, 2)).max()) >= 40


@pytest.mark.parametrize("directory_name", ["plain", "My%20documents", "100%done"])
def test_gif_preserves_size_and_frames_in_any_directory(tmp_path, directory_name):
    frames = [np.full((5, 7, 3), (level, 0, 255), np.uint8) for level in (0, 100, 200)]
    decoded = iio.imread(write_video(tmp_path / directory_name / "a.gif", frames))
    assert np.abs(decoded[..., :3].astype(int) - frames).max() <= 2


def test_gif_above_50_fps_keeps_its_duration_with_20_ms_delays(tmp_path):
    with pytest.warns(tairt.Notice, match="fps 60 exceeds 50"):
        path = write_video(tmp_path / "a.gif", [np.full((8, 8, 3), 20 * i, np.uint8) for i in range(12)], fps=60)
    with Image.open(path) as image:
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(image)] == [20] * 10


def test_exception_saves_partial_video_and_preserves_previous_video(tmp_path):
    (tmp_path / "a.mp4").write_text("previous")
    write_failing_video(tmp_path / "a.mp4")
    assert (tmp_path / "a.mp4").read_text() == "previous"
    assert len(read_video_frames(tmp_path / "a.partial.mp4")) == 2


def test_partial_video_replaces_only_an_earlier_partial_video(tmp_path):
    (tmp_path / "a.partial.mp4").write_text("user content")
    write_failing_video(tmp_path / "a.mp4")
    write_failing_video(tmp_path / "a.mp4")
    assert (tmp_path / "a.partial.mp4").read_text() == "user content"
    assert sorted(path.name for path in tmp_path.glob("*.mp4")) == ["a.partial.mp4", "a.partial_2.mp4"]


def test_closed_video_rejects_frames(tmp_path):
    pixels = np.zeros((8, 8, 3), np.uint8)
    with tairt.Video(tmp_path / "a.mp4") as video:
        video.write(pixels)
    with pytest.raises(tairt.Error, match="the video is closed"):
        video.write(pixels)
