"""What a built-in workload is, apart from the framework that runs it. Importing this imports neither."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

SAMPLE, IMAGES, DUMMY, CIFAR10, CIFAR100, PYTHON = "sample", "images", "dummy", "cifar10", "cifar100", "python"
SPLITS = ("train", "val", "test")
AUGMENTS = ("standard", "heavy")
INITS = ("zeros", "ones", "empty", "random")
DTYPES = ("float32", "float16", "bfloat16", "float64", "uint8", "int32", "int64")

CROP, EVALUATION_RESIZE = 224, 256
JITTER, LIGHTING = 0.4, 0.1
DUMMY_SAMPLES = 12_800
IMAGENET_MEAN_AND_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CIFAR_MEAN_AND_STD = {
    CIFAR10: ((0.4914, 0.4824, 0.4467), (0.2471, 0.2435, 0.2616)),
    CIFAR100: ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
}
DEFAULT_HOLDOUT = -1  # Stands for the dataset's usual number.


@dataclass(frozen=True)
class Recipe:
    """The fields are named as the command line's options are."""

    augment: str = "standard"
    fraction: float | None = None
    holdout: int | None = None
    holdout_from: str | None = None
    allow_truncated: bool = False
    data_root: str = "data"
    download: bool = False
    init: str = "zeros"
    shape: tuple[int, ...] = (CROP, CROP, 3)
    dtype: str = "float32"

    def __post_init__(self) -> None:
        for name, choices in {"augment": AUGMENTS, "init": INITS, "dtype": DTYPES}.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise ValueError(f"fraction must be more than 0 and at most 1, not {self.fraction!r}.")
        if self.holdout is not None and not isinstance(self.holdout, Integral):
            raise ValueError(f"holdout must be True or a number of samples, not {self.holdout!r}.")
        if not all(isinstance(side, Integral) and side > 0 for side in self.shape):
            raise ValueError(f"shape must be whole numbers, as in (3, 224, 224), not {self.shape!r}.")


_PHOTOGRAPHS, _CIFARS = (SAMPLE, IMAGES), (CIFAR10, CIFAR100)
# The kinds of source that each field means something for.
APPLIES_TO = {
    **dict.fromkeys(("augment", "allow_truncated"), _PHOTOGRAPHS),
    **dict.fromkeys(("holdout", "holdout_from", "split", "val_workers"), _PHOTOGRAPHS + _CIFARS),
    **dict.fromkeys(("data_root", "download"), _CIFARS),
    **dict.fromkeys(("init", "shape", "dtype"), (DUMMY,)),
    "fraction": (*_PHOTOGRAPHS, *_CIFARS, DUMMY),
}
