"""The standard transforms."""

from __future__ import annotations

import torch
from torchvision import transforms

from loadprof.workloads import recipes

# The principal components of ImageNet's colours, one to a column, and their eigenvalues.
_EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))
_EIGENVALUES = (0.2175, 0.0188, 0.0045)


class Lighting:
    """Shifts an image's colours along their principal components, as in AlexNet's training."""

    def __init__(self, deviation: float) -> None:
        self.components = torch.tensor(_EIGENVECTORS) * torch.tensor(_EIGENVALUES) * deviation

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        return image + (self.components @ torch.randn(3)).view(3, 1, 1).to(image.device)


def imagenet(is_training: bool, is_heavy: bool) -> transforms.Compose:
    if not is_training:
        steps = [
            transforms.Resize(recipes.EVALUATION_RESIZE),
            transforms.CenterCrop(recipes.CROP),
            transforms.ToTensor(),
        ]
    else:
        steps = [transforms.RandomResizedCrop(recipes.CROP), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        if is_heavy:
            steps[-1:] = [transforms.ColorJitter(*[recipes.JITTER] * 3), steps[-1], Lighting(recipes.LIGHTING)]
    return transforms.Compose([*steps, transforms.Normalize(*recipes.IMAGENET_MEAN_AND_STD)])


def cifar(kind: str, is_training: bool) -> transforms.Compose:
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()] if is_training else []
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*recipes.CIFAR_MEAN_AND_STD[kind])])


def resized() -> transforms.Compose:
    return transforms.Compose([transforms.Resize((recipes.CROP, recipes.CROP)), transforms.ToTensor()])
