"""Notice a worker that makes no progress, capture the stacks, say so, and let the job go on."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from loadprof.messages import say
from loadprof.probe import board
from loadprof.probe.stacks import STACKS_NAME, Frame, parse_stack, users_site
from loadprof.recording.evidence_events import Recovered, Stuck
from loadprof.recording.writer import Writer
from loadprof.units import duration

_TICK_S = 0.5
_LEAST_STUCK_NS = 5_000_000_000
_TIMES_THE_USUAL = 20
_DUMP_S = 0.15
_MOST_MESSAGES = 3
_MOST_FULL_REPORTS = 40  # Afterwards, only the stuck worker's own stack is kept.


@dataclass
class _Standstill:
    slot: board.Slot
    mark: tuple[int, int]  # When its batch began, and how many samples of it have.
    ns: int = 0
    is_reported: bool = False


class Watchdog:
    """`consumers` gives the ids of the job's processes that iterate loaders."""

    def __init__(self, consumers: Callable[[], Iterable[int]], writer: Writer) -> None:
        self._consumers, self._writer = consumers, writer
        self._boards: dict[int, board.Board | None] = {}
        self._standstills: dict[int, _Standstill] = {}
        self._messages = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="loadprof watchdog", daemon=True)

    def __enter__(self) -> Watchdog:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()
        slots = self._slots()
        self._writer.write([*self._note_progress(slots, 0), *(slot.progress() for slot in slots)])

    def _run(self) -> None:
        while not self._done.wait(_TICK_S):
            slots = self._slots()
            # By ticks and not by the clock, which also runs while the whole job is suspended.
            news = self._note_progress(slots, round(_TICK_S * 1e9))
            if stuck := [slot for slot in slots if self._is_newly_stuck(slot, slots)]:
                news += self._report(stuck, slots)
            if news:
                self._writer.write(news)

    def _slots(self) -> list[board.Slot]:
        for pid in self._consumers():
            if pid not in self._boards:
                self._boards[pid] = board.open_board(pid)
        return [slot for found in self._boards.values() if found for slot in found.taken()]

    def _note_progress(self, slots: list[board.Slot], elapsed_ns: int) -> list[Any]:
        before, self._standstills = self._standstills, {}
        for slot in slots:
            pid, started_ns = slot.words[board.PID], slot.words[board.STARTED]
            mark = started_ns, len(slot.stamps_since(started_ns)) if started_ns else 0
            if pid in before and before[pid].mark == mark:
                self._standstills[pid] = before.pop(pid)
                self._standstills[pid].ns += elapsed_ns
            elif slot.words[board.WORKER] >= 0:
                self._standstills[pid] = _Standstill(slot, mark)
        moved = {pid: old for pid, old in before.items() if old.is_reported and old.slot.words[board.PID] != -pid}
        for old in moved.values():
            self._say(f"worker {old.slot.words[board.WORKER]} went on after {duration(old.ns / 1e9)}: no hang.")
        return [Recovered(old.slot.loader, pid, old.ns) for pid, old in moved.items()]

    def _is_newly_stuck(self, slot: board.Slot, slots: list[board.Slot]) -> bool:
        known = self._standstills.get(slot.words[board.PID])
        if not known or not known.mark[0] or known.is_reported or known.ns < _LEAST_STUCK_NS:
            return False
        # A dead worker's slot stands still too.
        return known.ns >= _TIMES_THE_USUAL * _usual_ns(slot, slots) and _is_running(slot.words[board.PID])

    def _report(self, stuck: list[board.Slot], slots: list[board.Slot]) -> list[Any]:
        loaders = {slot.loader for slot in stuck}
        workers = [slot.progress() for slot in slots if slot.loader in loaders and slot.words[board.WORKER] >= 0]
        stacks = _capture([worker.pid for worker in workers])
        news: list[Any] = []
        for slot in stuck:
            progress = slot.progress()
            known, number = self._standstills[progress.pid], progress.worker or 0
            known.is_reported = True
            site = users_site(stacks.get(progress.pid, []))
            # Once for all the workers that stopped together.
            shown = [worker for worker in workers if worker.loader == slot.loader and slot.loader in loaders]
            shown = [progress] if self._messages > _MOST_FULL_REPORTS else shown
            listed = [(worker.worker or 0, list(map(_frame_text, stacks.get(worker.pid, [])))) for worker in shown]
            usual_ns = _usual_ns(slot, slots) or None
            news += [progress, Stuck(slot.loader, number, progress.pid, known.ns, usual_ns, listed, site)]
            if slot.loader in loaders:
                sample = "" if progress.index is None else f" on sample {progress.index}"
                where = f", at {site[0]}:{site[1]}" if site else ""
                waited = duration(known.ns / 1e9)
                self._say(f"worker {number} has made no progress for {waited}{sample}{where}. The job goes on.")
            loaders.discard(slot.loader)
        return news

    def _say(self, message: str) -> None:
        self._messages += 1
        if self._messages <= 2 * _MOST_MESSAGES:
            say(message)


def _usual_ns(slot: board.Slot, slots: list[board.Slot]) -> int:
    own: int = slot.words[board.USUAL]
    return own or max(other.words[board.USUAL] for other in slots if other.loader == slot.loader)


def _is_running(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return bool(os.listdir(f"/proc/{pid}/fd"))
    return False


def _capture(pids: list[int]) -> dict[int, list[Frame]]:
    """Each one's main thread. Only a process that holds our file under its own id is signalled."""
    sizes: dict[tuple[int, str], int] = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            if sys.platform == "linux" and (path := board.find_memory_file(pid, STACKS_NAME)):
                sizes[pid, path] = os.path.getsize(path)
                os.kill(pid, signal.SIGURG)
    time.sleep(_DUMP_S)
    stacks = {}
    for (pid, path), size in sizes.items():
        with contextlib.suppress(OSError), open(path, "rb") as file:
            file.seek(size)
            stacks[pid] = parse_stack(file.read().decode(errors="replace"))
    return stacks


def _frame_text(frame: Frame) -> str:
    return "{}:{} in {}".format(*frame)
