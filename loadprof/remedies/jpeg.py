"""Decode no more of a JPEG than a crop and a resize need, with libjpeg-turbo."""

from __future__ import annotations

import math
from typing import Any

import simplejpeg
from numpy.typing import NDArray

Box = tuple[int, int, int, int]  # Left, top, right, bottom.
Pixels = NDArray[Any]  # Height, width and 3 channels, of uint8.

_END = b"\xff\xd9"
_MORE_PICTURES = b"MPF\0"
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_OTHER_FRAMES_AND_SCAN = (*range(0xC2, 0xC4), *range(0xC5, 0xCC), *range(0xCD, 0xD0), 0xDA)
_CHROMA_ROWS = 4
_REDUCTIONS = (8, 4, 2)
_LEAST_OVERSAMPLING = 1.4  # Left to the resize, whose filter then still decides how the result looks.


def plain_size(data: bytes) -> tuple[int, int] | None:
    """For a whole, sequential, colour JPEG. Others must fail, if they do, when the dataset expects it."""
    try:
        if not data.endswith(_END) or not _height_at(data):
            return None
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    return (width, height) if colours == "YCbCr" else None


def _height_at(data: bytes) -> int:
    position = 2
    while position + 9 < len(data) and data[position] == 0xFF and data[position + 1] not in _OTHER_FRAMES_AND_SCAN:
        if data[position + 1] in _SEQUENTIAL_FRAMES:
            return position + 5
        if data[position + 4 : position + 8] == _MORE_PICTURES:
            break
        position += 2 + int.from_bytes(data[position + 2 : position + 4], "big")
    return 0


def reduction_for(box: Box, size: tuple[int, int]) -> int:
    """The scale at which to decode a crop that is then shrunk to `size`."""
    shrinks = min((box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1])
    return next((factor for factor in _REDUCTIONS if shrinks >= factor * _LEAST_OVERSAMPLING), 1)


def decode(data: bytes, box: Box, reduction: int = 1) -> Pixels:
    """The pixels that cover `box`. At full scale they are exactly Pillow's."""
    left, top, right, bottom = box
    height, width, *_ = simplejpeg.decode_jpeg_header(data)
    # Told that the picture ends below the crop, the decoder stops there. Chroma needs the next rows too.
    if (rows := bottom + _CHROMA_ROWS * reduction) < height:
        at, height = _height_at(data), rows
        data = b"".join((data[:at], rows.to_bytes(2, "big"), memoryview(data)[at + 2 :]))
    least = {"min_height": math.ceil(height / reduction), "min_width": math.ceil(width / reduction)}
    pixels: Pixels = simplejpeg.decode_jpeg(data, strict=False, **least)
    if pixels.shape[:2] != tuple(least.values()):
        raise ValueError("decoded at another scale than was asked for")
    return pixels[top // reduction : math.ceil(bottom / reduction), left // reduction : math.ceil(right / reduction)]
