"""Read the state of random generators before and after a worker's first batches, without drawing from them."""

from __future__ import annotations

import random
import sys
import zlib
from typing import Any, NamedTuple

from loadprof.probe.discovery import Holding
from loadprof.probe.evidence.arrays import is_a
from loadprof.probe.evidence.sites import where_assigned
from loadprof.probe.journal import guarded, journal
from loadprof.recording.evidence_events import Generator

_MOST_GENERATORS = 16
_TWISTER_WORDS = 624
_MOST_TWISTS = 64


class _State(NamedTuple):
    checksum: int
    stream: Any  # What stays the same until it is seeded again.
    twister: tuple[int, ...] | None  # The Mersenne Twister has no such part.


class Generators:
    def __init__(self, holdings: list[Holding]) -> None:
        shared, owned = _global_generators(), [held for held in holdings if is_own_generator(held.value)]
        self._watched: list[tuple[str, Any, Holding | None]] = [
            *((held.path, held.value, held) for held in owned[:_MOST_GENERATORS]),
            *((name, generator, None) for name, generator in shared.items()),
        ]
        self._before: list[_State] = []

    @guarded("watching random generators")
    def begin(self) -> None:
        self._before = [state_of(generator) for _, generator, _ in self._watched]

    @guarded("watching random generators")
    def record(self, loader: str, worker: int, epoch: int) -> None:
        for (path, generator, held), before in zip(self._watched, self._before, strict=False):
            after = state_of(generator)
            if after.checksum != before.checksum:
                site = where_assigned(held) if held and not worker and not epoch else None
                states = before.checksum, after.checksum, _follows(before, after)
                journal.add(Generator(loader, worker, epoch, path, held is None, *states, site))


def _global_generators() -> dict[str, Any]:
    homes = {"random": "_inst", "numpy.random.mtrand": "_rand", "torch": "default_generator"}
    found = {name: vars(sys.modules[name]).get(own) for name, own in homes.items() if name in sys.modules}
    return {name.removesuffix(".mtrand"): generator for name, generator in found.items() if generator is not None}


def is_own_generator(value: Any) -> bool:
    """Not one of the global ones, which torch seeds in each worker."""
    return _is_generator(value) and id(value) not in map(id, _global_generators().values())


def _is_generator(value: Any) -> bool:
    if is_a(value, "torch", "Generator"):
        return bool(value.device.type == "cpu")
    if issubclass(type(value), random.Random):
        return not isinstance(value, random.SystemRandom)
    return is_a(value, "numpy.random", "Generator") or is_a(value, "numpy.random", "RandomState")


def state_of(generator: Any) -> _State:
    if isinstance(generator, random.Random):
        words = random.Random.getstate(generator)[1]
        return _State(hash(words) & 0xFFFFFFFF, None, words)
    if is_a(generator, "torch", "Generator"):
        return _State(zlib.crc32(bytes(generator.get_state().tolist())), generator.initial_seed(), None)
    is_legacy = is_a(generator, "numpy.random", "RandomState")
    state = (generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)["state"]
    if "pos" in state:
        words = (*state["key"].tolist(), state["pos"])
        return _State(hash(words) & 0xFFFFFFFF, None, words)
    return _State(zlib.crc32(repr(state).encode()), repr(state.get("inc", state.get("key"))), None)


def _follows(before: _State, after: _State) -> bool:
    """Seeding for each sample also changes the state, and gives each its own numbers."""
    if before.twister is None or after.twister is None:
        return bool(before.stream == after.stream)
    twin = random.Random(0)
    twin.setstate((3, before.twister, None))
    for _ in range(_MOST_TWISTS):
        if twin.getstate()[1][:_TWISTER_WORDS] == after.twister[:_TWISTER_WORDS]:
            return True
        twin.getrandbits(32 * _TWISTER_WORDS)
    return False
