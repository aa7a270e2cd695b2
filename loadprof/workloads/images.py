"""The standard ImageNet training pipeline over a folder of images."""

from __future__ import annotations

from typing import Any

from PIL import Image, UnidentifiedImageError
from torch.utils.data import Dataset
from torchvision import transforms

from loadprof.errors import LoadprofError
from loadprof.workloads.cold import evict
from loadprof.workloads.image_index import ImageIndex

CROP = 224
SAMPLE_BYTES = 3 * CROP * CROP * 4
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class UnreadableImage(LoadprofError):
    pass


def training_pipeline() -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(CROP),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(_MEAN, _STD),
        ]
    )


class Images(Dataset[tuple[Any, int]]):
    """Loads as torchvision's ImageFolder does, so that the figures carry over to it."""

    def __init__(self, index: ImageIndex, stay_cold: bool) -> None:
        self.paths, self.labels = index.paths, index.labels
        self.transform = training_pipeline()
        self._stay_cold = stay_cold

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, position: int) -> tuple[Any, int]:
        path = self.paths[position]
        try:
            with open(path, "rb") as file:
                image = Image.open(file).convert("RGB")
                if self._stay_cold:  # A small dataset is drawn again, and would be warm from then on.
                    evict(file.fileno())
        except Exception as error:  # Pillow's decoders raise many kinds.
            reason = "not an image" if isinstance(error, UnidentifiedImageError) else error
            raise UnreadableImage(f"cannot load {path} ({reason}). Repair it, or move it out of the folder.") from error
        return self.transform(image), self.labels[position]
