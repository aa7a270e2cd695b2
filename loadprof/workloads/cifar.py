"""CIFAR-10 and CIFAR-100, from the files that torchvision keeps them in."""

from __future__ import annotations

import contextlib
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import Dataset
from torchvision import datasets

from loadprof.errors import LoadprofError
from loadprof.workloads.recipes import CIFAR10, CIFAR100, Recipe

LAYOUTS = {CIFAR10: datasets.CIFAR10, CIFAR100: datasets.CIFAR100}
_ARRAY_PARTS = {"_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"}


@dataclass(frozen=True)
class Pixels:
    images: Any
    labels: list[int]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: Any) -> Pixels:
        return Pixels(self.images[positions], [self.labels[position] for position in positions])

    def identity(self) -> bytes:
        return bytes(self.images[:, 0, 0].tobytes())


class Cifar(Dataset[tuple[Any, int]]):
    """Does for a sample what torchvision's class does."""

    def __init__(self, pixels: Pixels, transform: Any) -> None:
        self.data, self.targets, self.transform = pixels.images, pixels.labels, transform

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, position: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.data[position])), self.targets[position]


class _ArraysOnly(pickle.Unpickler):
    """torchvision trusts these pickles by their checksums, which would rule out a subset or a corrected copy."""

    def find_class(self, module: str, name: str) -> Any:
        is_array_part = module.partition(".")[0] == "numpy" and name in _ARRAY_PARTS
        if not is_array_part and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def read_cifar(kind: str, recipe: Recipe, split: str) -> Pixels | None:
    if split == "val":
        return None
    layout, root = LAYOUTS[kind], Path(recipe.data_root).expanduser()
    names = [name for name, _ in (layout.train_list if split == "train" else layout.test_list)]
    folder = root if (root / names[0]).is_file() else root / layout.base_folder
    if not folder.exists():
        if not recipe.download:
            raise LoadprofError(f"{folder} does not exist. Give its parent as --data-root, or add --download.")
        _download(layout, folder)
    parts = [_read(folder / name) for name in names]
    return Pixels(np.concatenate([part.images for part in parts]), [label for part in parts for label in part.labels])


def _read(path: Path) -> Pixels:
    try:
        with path.open("rb") as file:
            stored = _ArraysOnly(file, encoding="latin1").load()
        fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored.items()}
        labels = [int(label) for label in fields["labels" if "labels" in fields else "fine_labels"]]
        return Pixels(
            np.asarray(fields["data"], np.uint8).reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1), labels
        )
    except Exception as error:  # Unpickling raises many kinds.
        reason = error.strerror if isinstance(error, OSError) else repr(error)
        raise LoadprofError(f"cannot read {path} ({reason}). Move its folder away, and add --download.") from None


def _download(layout: Any, folder: Path) -> None:
    """Beside its place, so that neither an interruption nor another rank ever sees half of it."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".download-") as draft:
            datasets.utils.download_and_extract_archive(layout.url, draft, filename=layout.filename, md5=layout.tgz_md5)
            with contextlib.suppress(OSError):  # Another rank was first.
                Path(draft, layout.base_folder).rename(folder)
    except (OSError, RuntimeError) as error:
        raise LoadprofError(f"cannot download {layout.url} ({error}). Unpack it in {folder.parent} yourself.") from None
