"""The built-in sample: synthetic photographs that cost what ImageNet's do to read and decode."""

from __future__ import annotations

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from PIL import Image

from loadprof.errors import LoadprofError

IMAGES = 256
_CLASSES = 8
_VERSION = 1  # Raise it whenever the images would change.
_FIELD = 1024
# ImageNet's commonest shapes, in about their proportions, with its tails of small and large ones.
_SHAPES = [(500, 375)] * 13 + [(500, 333)] * 8 + [(375, 500)] * 4 + [(333, 500)] * 2
_SHAPES += [(500, 500), (640, 480), (1000, 750), (320, 240), (200, 150)]
_GREY_ONE_IN = 50
# Fine detail decides the file size, and with it the decoding time. benchmarks/sample.py checks both.
_DETAIL = 1.6
_COLOUR_DETAIL = 0.15


def sample_folder() -> Path:
    """Made on first use."""
    folder = platformdirs.user_cache_path("loadprof") / f"sample-v{_VERSION}"
    if all(_path_of(folder, number).is_file() for number in range(IMAGES)):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".draft-"))
        try:
            generate(draft)
            # File by file, so that an interrupted or concurrent run never leaves half an image in place.
            for number in range(IMAGES):
                _path_of(folder, number).parent.mkdir(parents=True, exist_ok=True)
                os.replace(_path_of(draft, number), _path_of(folder, number))
        finally:
            shutil.rmtree(draft)
    except OSError as error:
        raise LoadprofError(
            f"cannot write the sample images to {folder} ({error.strerror}). Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return folder


def generate(folder: Path) -> None:
    # RandomState's streams are frozen across numpy versions.
    random = np.random.RandomState(0)
    scenery, grain = _noise_field(random, falloff=1.6), _noise_field(random, falloff=0.55)

    def save(number: int) -> None:
        path = _path_of(folder, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        _photograph(number, scenery, grain).save(path, "JPEG", quality=96, subsampling=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(IMAGES)))


def _path_of(folder: Path, number: int) -> Path:
    return folder / f"class{number % _CLASSES}" / f"{number:03}.JPEG"


def _noise_field(random: np.random.RandomState, falloff: float) -> Any:
    """Like a natural scene's, its amplitude falls with frequency as a power."""
    frequency = np.hypot(np.fft.fftfreq(_FIELD)[:, None], np.fft.rfftfreq(_FIELD))
    frequency[0, 0] = np.inf
    field = np.fft.irfft2(np.fft.rfft2(random.standard_normal((_FIELD, _FIELD))) / frequency**falloff)
    return (field / field.std()).astype(np.float32)


def _photograph(number: int, scenery: Any, grain: Any) -> Image.Image:
    random = np.random.RandomState(number + 1)
    width, height = _SHAPES[number % len(_SHAPES)]

    def patch(field: Any) -> Any:
        top, left = random.randint(_FIELD - height), random.randint(_FIELD - width)
        return field[top : top + height, left : left + width]

    def plane(level: float, contrast: float, detail: float) -> Image.Image:
        values = level + contrast * patch(scenery) + detail * patch(grain)
        return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))

    detail = float(np.exp(random.normal(_DETAIL, 0.7)))
    brightness = plane(random.uniform(90, 150), 45, detail)
    if number % _GREY_ONE_IN == _GREY_ONE_IN - 1:
        return brightness
    colours = [plane(random.uniform(116, 140), 11, detail * _COLOUR_DETAIL) for _ in range(2)]
    return Image.merge("YCbCr", [brightness, *colours])
