"""Faster decoding and resizing, for any dataset that opens its pictures with Pillow."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from loadprof.remedies import jpeg
from loadprof.remedies.crops import hook_crops
from loadprof.remedies.memo import remembered_pixels
from loadprof.remedies.photo import OpenedJpeg, Photo
from loadprof.remedies.wrapping import Loader, scope, scoped


def fast_images(loader: Loader, reduced_scale: bool = True) -> Loader:
    """Decode JPEGs with libjpeg-turbo, only as far down and as finely as the crop needs, and resize them in torch.

    Pixels differ from Pillow's by rounding, and by more at a `reduced_scale`.
    Other files, and other operations, stay with Pillow.
    """
    return scoped(loader, _hook_all, is_fast=True, reduces=reduced_scale)


def _hook_all() -> None:
    hook_pillow()
    hook_crops()


@functools.cache
def hook_pillow() -> None:
    usual, accepts = Image.OPEN[JpegImagePlugin.JpegImageFile.format]
    Image.register_open("JPEG", functools.partial(_open_jpeg, usual), accepts)
    ImageFile.ImageFile.convert = _convert  # type: ignore[method-assign]


def _open_jpeg(usual: Callable[..., Any], file: Any, filename: Any = None) -> Any:
    current = scope.get()
    if current.is_fast or current.store:
        data = file.read()
        if size := jpeg.plain_size(data):
            if filename:  # Then Pillow opened it, and loading would have closed it.
                file.close()
            return OpenedJpeg(data, size, filename)
        file.seek(0)
    return usual(file, filename)


def _convert(self: Any, *args: Any, **kwargs: Any) -> Image.Image:
    """From the cache, for files that only Pillow decodes."""
    is_wanted = scope.get().store and (*args, *kwargs.values()) == ("RGB",) and _is_untouched(self)
    pixels = _pixels_of(self) if is_wanted else None
    if pixels is None:
        return Image.Image.convert(self, *args, **kwargs)
    return Photo(pixels, (pixels.shape[1], pixels.shape[0]), self.info)


def _is_untouched(image: Any) -> bool:
    """Not loaded, not drafted, and not a format with frames to choose from."""
    is_still = image.format in ("JPEG", "BMP") or (image.format == "PNG" and not image.is_animated)
    return bool(is_still and image.tile and image.fp and not image.decoderconfig and "transparency" not in image.info)


def _pixels_of(image: Any) -> Any:
    position = image.fp.tell()
    image.fp.seek(0)
    data = image.fp.read()
    image.fp.seek(position)
    return remembered_pixels(data, ("Pillow",), lambda: np.array(Image.Image.convert(image, "RGB")))
