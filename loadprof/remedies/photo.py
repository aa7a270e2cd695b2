"""A Pillow image that puts off decoding until it knows the crop and the size that are wanted."""

from __future__ import annotations

import contextlib
import functools
import io
from typing import Any

import numpy as np
import torch
from PIL import Image, JpegImagePlugin

from loadprof.remedies import jpeg
from loadprof.remedies.jpeg import Box, Pixels
from loadprof.remedies.memo import remembered_pixels
from loadprof.remedies.wrapping import scope

About = bytes | dict[Any, Any]  # An image's `info`, or the JPEG to read that from.

_FILTERS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic", None: "bicubic"}
_FLIPS = {Image.Transpose.FLIP_LEFT_RIGHT: 2, Image.Transpose.FLIP_TOP_BOTTOM: 1}


class Photo(Image.Image):
    """In RGB. Any method but those below loads it, and from then on it is an ordinary image."""

    def __init__(self, source: bytes | Pixels, size: tuple[int, int], about: About, box: Box | None = None) -> None:
        """`source` is a plain JPEG of that size, or pixels that nothing writes to."""
        super().__init__()
        self._source: bytes | Pixels | None = source
        self._whole, self._box, self._about = size, box or (0, 0, *size), about
        self._mode, self._size = "RGB", (self._box[2] - self._box[0], self._box[3] - self._box[1])
        del self.info, self._im

    def __getattr__(self, name: str) -> Any:
        if name == "_im":
            self.load()
            return self._im
        if name != "info":
            raise AttributeError(name)
        self.info = dict(_by_pillow(self._about).info if isinstance(self._about, bytes) else self._about)
        return self.info

    def _with(self, source: bytes | Pixels, size: tuple[int, int], box: Box | None = None) -> Photo:
        about = vars(self).get("info")
        return Photo(source, size, self._about if about is None else dict(about), box)

    def _like(self, pixels: Pixels) -> Photo:
        return self._with(pixels, (pixels.shape[1], pixels.shape[0]))

    def pixels(self) -> Pixels:
        source, (left, top, right, bottom) = self._source, self._box
        if source is None:
            return np.array(self)
        if isinstance(source, bytes):
            whole = self._remembered(source)
            if whole is None:
                return _decoded(source, self._box)
            source = whole
        return source[top:bottom, left:right]

    def _remembered(self, data: bytes) -> Pixels | None:
        return remembered_pixels(data, (), functools.partial(_decoded, data, (0, 0, *self._whole)))

    def _fall_back(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(), name)(*args, **kwargs)

    def load(self) -> Any:
        if self._source is not None:
            self.im, self._source = _as_image(self.pixels()).im, None
        return super().load()

    def convert(self, mode: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if self._source is None or mode != "RGB" or args or kwargs:
            return self._fall_back("convert", mode, *args, **kwargs)
        return self._with(self._source, self._whole, self._box)

    def crop(self, box: Any = None) -> Any:
        left, top, right, bottom = (round(edge) for edge in box or (0, 0, *self.size))
        if self._source is None or not (0 <= left < right <= self.width and 0 <= top < bottom <= self.height):
            return self._fall_back("crop", box)
        x, y = self._box[:2]
        return self._with(self._source, self._whole, (x + left, y + top, x + right, y + bottom))

    def resize(self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
        size = tuple(size)
        is_plain = box is None and reducing_gap is None and resample in _FILTERS and min(size) > 0
        if self._source is None or not is_plain or not scope.get().is_fast:
            return self._fall_back("resize", size, resample, box, reducing_gap)
        source, box = self._source, self._box
        resample = Image.Resampling.BICUBIC if resample is None else resample
        if not isinstance(source, bytes):
            return self._like(_resized(self.pixels(), size, resample))
        shrink = functools.partial(_decoded_and_resized, source, box, size, resample)
        if self.size == self._whole:  # With no crop, it is the smaller result that a cache keeps.
            pixels = remembered_pixels(source, (size, int(resample), scope.get().reduces), shrink)
        elif (whole := self._remembered(source)) is not None:
            pixels = _resized(whole[box[1] : box[3], box[0] : box[2]], size, resample)
        else:
            pixels = None
        return self._like(shrink() if pixels is None else pixels)

    def transpose(self, method: Image.Transpose) -> Any:
        if not isinstance(self._source, np.ndarray) or method not in _FLIPS:
            return self._fall_back("transpose", method)
        return self._like(channels_first(self.pixels()).flip(_FLIPS[method]).numpy().transpose(1, 2, 0))

    def thumbnail(self, *args: Any, **kwargs: Any) -> None:
        """In place, so what has been put off must happen first."""
        self.load()
        super().thumbnail(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        self.load()
        return Image.Image, (), self.__getstate__()


class OpenedJpeg(Photo):
    """What `Image.open` gives. Asked for anything that only a file's image has, it turns into Pillow's own."""

    format = "JPEG"

    def __init__(self, data: bytes, size: tuple[int, int], filename: Any) -> None:
        super().__init__(data, size, data)
        self._data, self.filename = data, filename or ""

    def _as_pillows(self) -> Any:
        image = _by_pillow(self._data)
        own = {name: value for name, value in vars(self).items() if name in ("filename", "info")}
        self.__dict__, self.__class__ = {**vars(image), **own}, type(image)  # type: ignore[assignment]
        return self

    def __getattr__(self, name: str) -> Any:
        is_pillows = name != "info" and not name.startswith("__")
        return getattr(self._as_pillows(), name) if is_pillows else super().__getattr__(name)

    def thumbnail(self, *args: Any, **kwargs: Any) -> None:
        self._as_pillows().thumbnail(*args, **kwargs)

    def draft(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_pillows().draft(*args, **kwargs)

    def _fall_back(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._as_pillows(), name)(*args, **kwargs)

    def load(self) -> Any:
        return self._fall_back("load")


def _by_pillow(data: bytes) -> Image.Image:
    return JpegImagePlugin.JpegImageFile(io.BytesIO(data))


def channels_first(pixels: Pixels) -> torch.Tensor:
    return torch.from_numpy(pixels.transpose(2, 0, 1))


def _decoded(data: bytes, box: Box) -> Pixels:
    try:
        return jpeg.decode(data, box)
    except ValueError:
        image = _by_pillow(data)
        image.load()
        return np.array(image.convert("RGB").crop(box))


def _decoded_and_resized(data: bytes, box: Box, size: tuple[int, int], resample: Any) -> Pixels:
    reduction = jpeg.reduction_for(box, size) if scope.get().reduces else 1
    if reduction > 1:
        with contextlib.suppress(ValueError):
            # The crop's edges now fall within pixels, which only Pillow's resize allows for.
            left, top = box[0] // reduction, box[1] // reduction
            exact: Any = [edge / reduction - start for edge, start in zip(box, (left, top, left, top), strict=True)]
            return np.array(_as_image(jpeg.decode(data, box, reduction)).resize(size, resample, exact))
    return _resized(_decoded(data, box), size, resample)


def _resized(pixels: Pixels, size: tuple[int, int], resample: Any) -> Pixels:
    batch = torch.from_numpy(pixels.transpose(2, 0, 1)[None])
    resized: Pixels = torch.nn.functional.interpolate(
        batch, size[::-1], mode=_FILTERS[resample], antialias=True
    ).numpy()[0]
    return resized.transpose(1, 2, 0)


def _as_image(pixels: Pixels) -> Image.Image:
    if pixels.strides[2] == 1:
        return Image.fromarray(np.ascontiguousarray(pixels))
    return Image.merge("RGB", [Image.fromarray(plane) for plane in np.ascontiguousarray(pixels.transpose(2, 0, 1))])
