"""A folder's images as a torch dataset."""

from __future__ import annotations

from typing import Any

from PIL import Image, ImageFile, UnidentifiedImageError
from torch.utils.data import Dataset

from loadprof.errors import LoadprofError
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.workloads.cold import evict
from loadprof.workloads.image_index import ImageIndex


class UnreadableImage(LoadprofError):
    pass


class Images(Dataset[tuple[Any, int]]):
    """Loads as torchvision's ImageFolder does, so that the figures carry over to it."""

    def __init__(self, index: ImageIndex, transform: Any, allow_truncated: bool, stay_cold: bool) -> None:
        self.paths, self.targets, self.classes = index.paths, index.labels, index.classes
        self.transform = transform
        self._allow_truncated, self._stay_cold = allow_truncated, stay_cold
        self._truncated: set[str] = set()

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, position: int) -> tuple[Any, int]:
        path = self.paths[position]
        try:
            image = self._load_truncated(path) if path in self._truncated else self._load(path)
        except Exception as error:  # Pillow's decoders raise many kinds.
            is_truncated = "truncated" in str(error).lower() and path not in self._truncated
            if is_truncated and self._allow_truncated:
                self._truncated.add(path)
                sample = self[position]
                journal.add_now(events.Truncated(path))
                return sample
            reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
            fix = "Repair it, or add --allow-truncated" if is_truncated else "Repair it, or move it out of the folder"
            raise UnreadableImage(f"cannot load {path} ({reason}). {fix}.") from error
        return self.transform(image), self.targets[position]

    def _load(self, path: str) -> Image.Image:
        with open(path, "rb") as file:
            image = Image.open(file).convert("RGB")
            if self._stay_cold:  # A small dataset is drawn again, and would be warm from then on.
                evict(file.fileno())
        return image

    def _load_truncated(self, path: str) -> Image.Image:
        """Only for this file, or no other truncated one would be noticed."""
        usual, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
        try:
            return self._load(path)
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = usual
