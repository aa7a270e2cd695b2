"""Transforms of each kind, kept in each kind of place."""

import functools
import inspect
import os
import sys

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import numpy as np
import torch
import torchvision.transforms.functional as TF
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, default_collate
from torchvision import transforms
from torchvision.transforms import v2


def picture():
    return Image.new("RGB", (32, 32))


class Base(Dataset):
    def __len__(self):
        return 16


class Applying(Base):
    def __init__(self, transform):
        self.transform = transform

    def __getitem__(self, index):
        self.transform(picture())
        return index


def solarise(image):
    return image


def shift(image, by):
    return image


class Cutout:
    def __call__(self, image):
        return image


class Noise(nn.Module):
    def forward(self, image):
        return image


class V1(Applying):
    def __init__(self):
        inner = transforms.RandomApply([transforms.ColorJitter(0.1), transforms.Compose([Cutout()])], p=1)
        plain = [solarise, functools.partial(shift, by=1), lambda image: image]
        super().__init__(transforms.Compose([transforms.Resize(16), inner, *plain, transforms.ToTensor()]))


class V2(Applying):
    def __init__(self):
        super().__init__(v2.Compose([v2.ToImage(), v2.RandomOrder([v2.CenterCrop(16), v2.ToDtype(torch.float32)])]))


class Sequential(Applying):
    def __init__(self):
        super().__init__(transforms.Compose([transforms.PILToTensor(), nn.Sequential(v2.Resize(8), Noise())]))


class Albumentations(Base):
    def __init__(self):
        one_of = albumentations.OneOf([albumentations.Blur(p=1)], p=1)
        self.config = {"train": albumentations.Compose([albumentations.HorizontalFlip(p=1), one_of])}

    def __getitem__(self, index):
        return self.config["train"](image=np.asarray(picture()))["image"]


def mirror(image):
    return image


STEPS = [mirror, Cutout()]


class InGlobals(Base):
    def __getitem__(self, index):
        image = picture()
        for step in STEPS:
            image = step(image)
        return index


class BuiltEachTime(Base):
    def __getitem__(self, index):
        return transforms.Compose([transforms.Grayscale(), Cutout(), transforms.ToTensor()])(TF.hflip(picture()))


class Slotted:
    __slots__ = ("step",)

    def __init__(self, step):
        self.step = step


def fetch_record(index):
    return index


class Lazy(Base):
    holder = None

    def __init__(self):
        self.reader = fetch_record

    def __getitem__(self, index):
        self.holder = self.holder or Slotted(solarise)
        self.holder.step(picture())
        return self.reader(index)


def flexible(image, /, strength=2, *rest, mask=None, **more):
    return strength, rest, mask, more


class Introspecting(Base):
    def __init__(self):
        self.transform = flexible

    def __getitem__(self, index):
        assert str(inspect.signature(self.transform)) == "(image, /, strength=2, *rest, mask=None, **more)"
        assert self.transform(0, mask=1, image=3) == (2, (), 1, {"image": 3})
        return index


class MixedInCollate(Base):
    def __getitem__(self, index):
        return torch.zeros(3, 8, 8), index % 2


MIX = v2.MixUp(num_classes=2)


def collate_and_mix(samples):
    return MIX(*default_collate(samples))


def consume(dataset, **options):
    for _ in DataLoader(dataset, 4, num_workers=int(sys.argv[1]), **options):
        pass


for kind in (V1, V2, Sequential, Albumentations, InGlobals, BuiltEachTime, Lazy, Introspecting):
    consume(kind())
consume(Subset(ConcatDataset([Applying(solarise), Applying(mirror)]), [0, 16] * 8))
consume(MixedInCollate(), collate_fn=collate_and_mix)
