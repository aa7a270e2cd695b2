"""A real consumer: training steps of a torchvision model with random weights."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterator, Mapping
from time import perf_counter_ns
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from loadprof.errors import BadUsage, LoadprofError
from loadprof.probe.journal import journal
from loadprof.recording import events


def resolve_device(name: str | None) -> torch.device:
    """By default a GPU, if there is one."""
    try:
        found = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        device = torch.device(name or found)
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # Each back end has its own kind.
        reason = str(error).partition("\n")[0][:120]
        raise BadUsage(f"--device {name} cannot be used here ({reason}). Leave it out, or give cpu.") from None
    return device


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type != "cpu":
        getattr(torch, device.type).synchronize()


def tensors_in(batch: Any) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        yield batch
    elif isinstance(batch, (Mapping, list, tuple)):
        for field in batch.values() if isinstance(batch, Mapping) else batch:
            yield from tensors_in(field)
    elif hasattr(batch, "__dict__"):
        yield from (field for field in vars(batch).values() if isinstance(field, torch.Tensor))


class Trainer:
    """It waits for the device after the copy and after the step, so it idles during any wait in `next()`."""

    def __init__(self, name: str, device: str | None) -> None:
        from torchvision import models

        known = models.list_models()
        if name.lower() not in known:
            close = difflib.get_close_matches(name.lower(), known) or ["resnet18", "resnet50", "vit_b_16"]
            raise BadUsage(f"torchvision has no model {name}. Try {', '.join(close)}.")
        self._name, self.device = name.lower(), resolve_device(device)
        builder = models.get_model_builder(self._name)
        # Left to their defaults, these would download weights, or need images of 299 pixels.
        options: dict[str, Any] = (
            {"weights_backbone": None} if "weights_backbone" in inspect.signature(builder).parameters else {}
        )
        if self._name in ("googlenet", "inception_v3"):
            options = {"aux_logits": False, "init_weights": False}
        self.model = builder(**options).to(self.device)
        self._detects = ".detection." in builder.__module__
        self._optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4, momentum=0.9)
        self._copy_ns: list[int] = []
        self._step_ns: list[int] = []

    def __call__(self, batch: Any) -> None:
        started_ns = perf_counter_ns()
        tensors = [tensor.to(self.device, non_blocking=True) for tensor in tensors_in(batch)]
        synchronise(self.device)
        copied_ns = perf_counter_ns()
        if not tensors:
            raise LoadprofError("--model needs batches of images, and these hold no tensor. Use --step-ms instead.")
        images = max(tensors, key=torch.Tensor.numel)
        try:
            self._optimizer.zero_grad()
            self._loss(images, tensors).backward()
            self._optimizer.step()
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            reason = str(error).partition("\n")[0]
            shape = "x".join(map(str, images.shape))
            raise LoadprofError(
                f"{self._name} cannot train on batches of {shape} ({reason}). Use --step-ms instead."
            ) from None
        synchronise(self.device)
        self._copy_ns.append(copied_ns - started_ns)
        self._step_ns.append(perf_counter_ns() - copied_ns)

    def record(self) -> None:
        """Without the first step, which picks kernels and grows the allocator."""
        if steps := len(self._step_ns[1:]):
            copy_ms = None if self.device.type == "cpu" else sum(self._copy_ns[1:]) / steps / 1e6
            journal.add(
                events.Trained(self._name, str(self.device), steps, sum(self._step_ns[1:]) / steps / 1e6, copy_ms)
            )

    def _loss(self, images: torch.Tensor, tensors: list[torch.Tensor]) -> Any:
        is_channels_last = images.ndim == 4 and images.shape[-1] == 3 != images.shape[1]
        images = (images.permute(0, 3, 1, 2) if is_channels_last else images).float()
        if images.ndim == 4 and images.shape[1] == 1:
            images = images.expand(-1, 3, -1, -1)
        self.model.train(len(images) > 1 or self._detects)  # Batch normalisation cannot train on one sample.
        if self._detects:
            return sum(self.model(list(images), [self._one_object(images)] * len(images)).values())
        output = self.model(images)
        labels = next((t for t in tensors if t.shape == images.shape[:1] and not t.is_floating_point()), None)
        if isinstance(output, torch.Tensor) and output.ndim == 2 and labels is not None:
            return cross_entropy(output, labels.long() % output.shape[1])
        return sum(tensor.square().mean() for tensor in tensors_in(output))

    def _one_object(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        height, width = images.shape[-2:]
        target = {
            "boxes": torch.tensor([[0.0, 0, width / 2, height / 2]]),
            "labels": torch.ones(1, dtype=torch.int64),
            "masks": torch.ones(1, height, width, dtype=torch.uint8),
            "keypoints": torch.ones(1, 17, 3),
        }
        return {name: value.to(self.device) for name, value in target.items()}
