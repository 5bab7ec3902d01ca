"""Contact sheets: a grid of captioned thumbnails."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tairt.core.types import Array

# All lengths are in pixels.
MAX_CELL_SIZE = 256
MIN_CELL_SIZE = 8
MAX_SHEET_SIZE = 16000
CAPTION_HEIGHT = 22
FONT_SIZE = 13
CHARACTER_WIDTH = 7


def create_contact_sheet(image_paths: Mapping[str, Path]) -> Array:
    """Return a uint8 image (H, W, 3) with a thumbnail of each file of `image_paths`, captioned with its key."""
    from PIL import Image, ImageDraw

    column_count = math.ceil(math.sqrt(len(image_paths)))
    row_count = math.ceil(len(image_paths) / column_count)
    cell_size = max(min(MAX_CELL_SIZE, MAX_SHEET_SIZE // column_count - CAPTION_HEIGHT), MIN_CELL_SIZE)
    row_height = cell_size + CAPTION_HEIGHT
    max_caption_length = cell_size // CHARACTER_WIDTH
    sheet = Image.new("RGB", (column_count * cell_size, row_count * row_height), "white")
    canvas = ImageDraw.Draw(sheet)
    for index, (name, path) in enumerate(image_paths.items()):
        row, column = divmod(index, column_count)
        left = column * cell_size
        top = row * row_height
        with Image.open(path) as image:
            thumbnail = image.convert("RGBA")
        thumbnail.thumbnail((cell_size, cell_size))
        origin = (left + (cell_size - thumbnail.width) // 2, top + (cell_size - thumbnail.height) // 2)
        sheet.paste(thumbnail, origin, mask=thumbnail)
        caption = name if len(name) <= max_caption_length else "..." + name[3 - max_caption_length :]
        caption_center = (left + cell_size / 2, top + cell_size + CAPTION_HEIGHT / 2)
        canvas.text(caption_center, caption.replace("\n", " "), "#333", anchor="mm", font_size=FONT_SIZE)
    return np.asarray(sheet)
