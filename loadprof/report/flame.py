"""Sampled stacks as a flame graph, and in speedscope's format."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from loadprof.analysis.sampled_work import Sample
from loadprof.messages import printable
from loadprof.report.colours import STAGE_COLOURS

_WIDTH, _ROW, _MARGIN, _TOP = 1200, 18, 10, 30
_LETTER_WIDTH = 6.7
_NARROWEST = 0.5
_DEEPEST = 200


@dataclass
class _Node:
    stage: str = ""
    share: float = 0
    children: dict[str, _Node] = field(default_factory=lambda: defaultdict(_Node))


def _names(sample: Sample) -> list[str]:
    frames = sample.frames[:_DEEPEST]
    return [printable(f"{function} ({os.path.basename(file)}:{line})") for file, line, function, *_ in frames]


def render_flame(samples: list[Sample], is_inline: bool = False) -> str:
    """Callers are above what they call, and each stage is kept together. It has no script."""
    root = _Node()
    for sample in samples:
        if sample.place:
            node = root
            for name in [sample.place.stage, *_names(sample)]:
                node = node.children[name]
                node.stage, node.share = sample.place.stage, node.share + sample.share
    total = sum(child.share for child in root.children.values()) or 1
    boxes = list(_boxes(root, _MARGIN, 0, (_WIDTH - 2 * _MARGIN) / total))
    height = _TOP + _MARGIN + _ROW * (1 + max((depth for _, _, _, depth, _ in boxes), default=0))
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {_WIDTH} {height}")
    svg.set("style", "font: 11px monospace" + "; background: white" * (not is_inline))
    seen = sum(sample.times_seen for sample in samples if sample.place)
    caption = f"{seen:,} stacks, without idle time. Width is time; callers are above what they call. Point at a box."
    SubElement(svg, "text", x=str(_MARGIN), y="18", style="font: 13px sans-serif").text = caption
    for name, node, left, depth, width in boxes:
        box, top = SubElement(svg, "g"), _TOP + _ROW * depth
        SubElement(box, "title").text = f"{name}: {node.share / total:.1%}"
        place = {
            "x": f"{left:.1f}",
            "y": str(top),
            "width": f"{max(_NARROWEST, width - 1):.1f}",
            "height": str(_ROW - 1),
        }
        colour = STAGE_COLOURS[node.stage]
        SubElement(box, "rect", {**place, "fill": colour, "fill-opacity": "0.4" if depth else "0.6"})
        label = name if depth else f"{name} {node.share / total:.0%}"
        if (letters := int((width - 6) / _LETTER_WIDTH)) >= 3:
            shown = label if len(label) <= letters else f"{label[: letters - 1]}…"
            SubElement(box, "text", x=f"{left + 3:.1f}", y=str(top + 13)).text = shown
    return tostring(svg, encoding="unicode")


def _boxes(node: _Node, left: float, depth: int, scale: float) -> Iterator[tuple[str, _Node, float, int, float]]:
    for name, child in sorted(node.children.items(), key=lambda item: -item[1].share):
        width = child.share * scale
        if width >= _NARROWEST:
            yield name, child, left, depth, width
            yield from _boxes(child, left, depth + 1, scale)
        left += width


def render_speedscope(samples: list[Sample], seconds: float) -> str:
    """One profile for each process, with the stage as each stack's root."""
    numbers: dict[tuple[str, str, int], int] = {}
    by_pid: dict[int, list[tuple[list[int], float]]] = defaultdict(list)
    for sample in samples:
        if sample.place:
            frames = [(sample.place.stage, "", 0), *((name, file, line) for file, line, name, *_ in sample.frames)]
            stack = [numbers.setdefault(frame, len(numbers)) for frame in frames]
            by_pid[sample.pid].append((stack, sample.share * seconds))
    profiles: list[dict[str, Any]] = [
        {
            "type": "sampled",
            "name": f"process {pid}",
            "unit": "seconds",
            "startValue": 0,
            "endValue": sum(weight for _, weight in stacks),
            "samples": [stack for stack, _ in stacks],
            "weights": [weight for _, weight in stacks],
        }
        for pid, stacks in by_pid.items()
    ]
    shared = {"frames": [{"name": name, "file": file, "line": line} for name, file, line in numbers]}
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps({"$schema": schema, "exporter": "loadprof", "shared": shared, "profiles": profiles})
