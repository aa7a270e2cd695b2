"""The arithmetic and parsers under the findings."""

import faulthandler
import random
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadprof.analysis.line_shares import hottest
from loadprof.analysis.loader_data import Table, gather
from loadprof.analysis.overlaps import covered_ns
from loadprof.analysis.work import measure_work
from loadprof.diagnosis.growth import steady_rise
from loadprof.diagnosis.names import IDS
from loadprof.diagnosis.wrong_data import overlap_of
from loadprof.probe.board import STARTED, Slot, Stamped
from loadprof.probe.stacks import parse_stack
from loadprof.recording import events
from loadprof.recording.evidence_events import Fingerprints
from loadprof.recording.reader import read_recording

intervals = st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 100)), max_size=8)
TIMES = np.cumsum(1.3 ** np.arange(16))


@given(intervals, intervals)
def test_overlaps_are_those_of_every_pair(first, second):
    def edges(spans):
        starts, lengths = np.array(spans, dtype=float).reshape(-1, 2).T
        return starts + 1e15, starts + lengths + 1e15

    expected = [sum(max(0, min(a + m, b + n) - max(a, b)) for b, n in second) for a, m in first]
    assert covered_ns(*edges(first), *edges(second)).tolist() == expected


@given(st.floats(1, 1e6), st.floats(0, 1e9))
def test_a_straight_line_rises_at_its_slope(slope, start):
    assert steady_rise(TIMES, start + slope * TIMES).per_s == pytest.approx(slope * 1e9, rel=1e-4)


@given(st.floats(0.01, 0.6), st.integers(0, 99))
def test_warming_up_is_no_rise(until, seed):
    noise = np.random.default_rng(seed).random(len(TIMES))
    rise = steady_rise(TIMES, 1000 * np.minimum(1, TIMES / TIMES[-1] / until) + noise)
    assert rise is None or rise.amount < 2


@given(st.integers(0, 10_000), st.integers(20, 20_000))
def test_draws_with_replacement_are_no_duplicates(seed, population):
    dice = random.Random(seed)
    streams = [(n, Fingerprints("", n, [("sample", dice.choices(range(population), k=256))])) for n in range(4)]
    assert overlap_of(streams) is None


@given(st.integers(0, 10_000), st.integers(16, 2000))
def test_two_shuffles_of_one_stream_are(seed, population):
    dice = random.Random(seed)
    draws = [dice.sample(range(population), min(256, population)) for _ in range(2)]
    overlap = overlap_of((n, Fingerprints("", n, [("sample", draw)])) for n, draw in enumerate(draws))
    assert overlap.matches == len(set(draws[0]) & set(draws[1]))


def test_a_call_is_blamed_unless_one_line_inside_it_stands_out():
    call, other, *inner = (("f", number, "") for number in range(5))
    assert hottest({(call, line): 30 for line in inner} | {(other,): 40}) == (call, 90)
    assert hottest({(call, inner[0]): 80, (call, inner[1]): 10, (other,): 40}) == (inner[0], 80)
    assert hottest({(): 5}) == (None, 0)


@given(st.lists(st.integers(0, 2**62), min_size=1, max_size=40), st.data())
def test_a_slot_tells_the_sample_being_loaded(indices, data):
    slot, taken = Slot(), data.draw(st.integers(1, len(indices)))
    slot.claim("loader", 3, 0)
    slot.words[STARTED] = 1
    slot.post(indices)
    stamped = Stamped(indices)
    stamped.words = slot.words
    assert [index for _, index in zip(range(taken), stamped, strict=False)] == indices[:taken]
    assert (slot.progress().indices, slot.progress().index) == (indices, indices[taken - 1])


@pytest.mark.parametrize("keys", [["a"], [(1, 2)], [2**70], [1.5]])
def test_keys_that_are_no_indices_are_left_out(keys):
    slot = Slot()
    slot.post(keys)
    assert slot.progress().indices == []


def test_a_real_dump_gives_the_file_as_it_is_spelt(tmp_path):
    name = "/données/my 数据.py"
    with open(tmp_path / "dump", "w") as file:
        exec(
            compile("\ndump(file, all_threads=False)", name, "exec"),
            {"dump": faulthandler.dump_traceback, "file": file},
        )
    assert parse_stack((tmp_path / "dump").read_text())[0] == (name, 2, "<module>")


def test_every_finding_has_a_docs_entry_and_a_rule():
    root = Path(__file__).parent.parent
    assert re.findall(r"^### (.*)", (root / "docs/findings.md").read_text(), re.MULTILINE) == list(IDS)
    rules = "".join(path.read_text() for path in root.glob("loadprof/diagnosis/*.py") if path.name != "names.py")
    assert [name for name in IDS if f'"{name}"' not in rules] == []


@pytest.mark.parametrize(("queued_ns", "blocked_ns", "held_up_ns"), [(0, 80, 0), (300, 350, 250), (0, 500, 400)])
def test_receiving_includes_only_the_wait_for_the_senders_own_work(queued_ns, blocked_ns, held_up_ns):
    data, *_ = gather(read_recording(Path(__file__).parent / "saved/format-1/run")).values()
    rows = {
        "sending": [1, 100, queued_ns],
        "receive": [0, events.ORDINARY, 1, 1, 0, 50 + blocked_ns, 0, blocked_ns],
        "handoff": [],
    }
    for name, row in rows.items():
        data.tables[name] = Table(name, row)
    work = measure_work(data, 1, None)
    assert work.receiving.tolist() == [50, 0, blocked_ns - held_up_ns]
    assert (0 if work.held_up is None else work.held_up.sum()) == held_up_ns
