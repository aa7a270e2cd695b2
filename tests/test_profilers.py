"""The decorators that need no torch, so that these can run on any Python."""

import copy
import cProfile
import functools
import multiprocessing
import pickle
import pstats
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import loadprof
from loadprof import profile_calls, profile_lines, timed
from loadprof.profilers.operators import tally_of
from loadprof.profilers.tally import Tally
from loadprof.profilers.wall import WallProfiler


def leaf():
    return sum([1, 2])


def three_leaves():
    for _ in range(3):
        leaf()
    return "done"


@timed(quiet=True)
@profile_lines(follow=[leaf], quiet=True)
def importable(value):
    return leaf() + value


def leaves(result):
    """How often `leaf` ran, or the whole for a profiler that cannot tell."""
    if hasattr(result, "functions"):
        return sum(row.calls for row in result.functions if row.function == "leaf")
    if hasattr(result, "lines"):
        return sum(row.hits for row in result.lines if row.function == "leaf")
    return 3 * result.calls


KINDS = [functools.partial(timed, quiet=True), functools.partial(profile_calls, quiet=True)]
KINDS += [functools.partial(profile_lines, follow=[leaf], quiet=True)]
each_kind = pytest.mark.parametrize("make", KINDS, ids=["timed", "calls", "lines"])


@each_kind
def test_results_accumulate_and_survive_an_exception(make):
    @make()
    def work(fail):
        """The docstring."""
        three_leaves()
        if fail:
            raise KeyError
        return 7

    assert (work(False), work.__name__, work.__doc__) == (7, "work", "The docstring.")
    with pytest.raises(KeyError):
        work(True)
    three_leaves()
    assert leaves(work.profiler.result) == 6
    assert (sys.getprofile(), sys.gettrace()) == (None, None)


@each_kind
def test_methods_of_every_kind_bind(make):
    class Owner:
        @make()
        def method(self):
            return self, three_leaves()

        @make()
        @classmethod
        def of_class(cls):
            return cls, three_leaves()

        @make()
        @staticmethod
        def static():
            return three_leaves()

    owner = Owner()
    assert (owner.method(), owner.of_class(), owner.static()) == ((owner, "done"), (Owner, "done"), "done")
    assert [leaves(method.profiler.result) for method in (owner.method, Owner.of_class, Owner.static)] == [3, 3, 3]


@each_kind
def test_a_generator_is_profiled_only_while_it_runs(make):
    @make()
    def echo():
        try:
            sent = yield three_leaves()
            yield sent
        except KeyError:
            return "returned"

    generator = echo()
    assert next(generator) == "done"
    three_leaves()
    assert generator.send(5) == 5
    with pytest.raises(StopIteration, match="returned"):
        generator.throw(KeyError())
    assert leaves(echo.profiler.result) == 3


@each_kind
def test_blocks_nest_and_other_threads_stay_out(make):
    with make() as outer:
        three_leaves()
        with make() as inner:
            three_leaves()
            thread = threading.Thread(target=three_leaves)
            thread.start()
            thread.join()
    assert (leaves(inner.result), leaves(outer.result)) == (3, 3 if make is KINDS[0] else 6)


@each_kind
def test_threads_add_up(make):
    work = make()(three_leaves)
    threads = [threading.Thread(target=lambda: [work() for _ in range(50)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert leaves(work.profiler.result) == 450


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_they_stack_in_any_order(order):
    profilers = [KINDS[kind]() for kind in order]
    work = functools.reduce(lambda function, profiler: profiler(function), profilers, three_leaves)
    assert work() == work() == "done"
    assert [leaves(profiler.result) for profiler in profilers] == [6, 6, 6]


def test_a_busy_thread_does_not_take_a_sleepers_time():
    stop = threading.Event()

    def chatter():
        while not stop.wait(0.001):
            leaf()

    thread = threading.Thread(target=chatter)
    thread.start()
    with profile_calls(quiet=True) as profiler:
        time.sleep(0.2)
    stop.set()
    thread.join()
    (only,) = profiler.result.functions
    assert (only.function, only.ms >= 200) == ("<built-in method time.sleep>", True)


def test_copies_count_into_the_original():
    assert pickle.loads(pickle.dumps(importable)) is importable
    work = timed(three_leaves, quiet=True)
    assert pickle.loads(pickle.dumps(work))() == copy.deepcopy(work)() == "done"
    assert work.profiler.result.calls == 2


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pools_calls_reach_the_parent_once(method):
    before = importable.profiler.result.calls, leaves(importable.__wrapped__.profiler.result)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(importable, range(5)) == [3, 4, 5, 6, 7]
    assert (importable.profiler.result.calls, leaves(importable.__wrapped__.profiler.result)) == (
        before[0] + 5,
        before[1] + 5,
    )


def test_a_bare_block_shows_its_own_lines_and_prints(capsys):
    with profile_lines as profiler:
        for _ in range(4):
            time.sleep(0.002)
    assert (profiler.result.lines[0].hits, profiler.result.lines[0].ms >= 8) == (4, True)
    assert "time.sleep(0.002)" in capsys.readouterr().err


def test_followed_functions_are_not_changed_and_twins_stay_apart():
    def first():
        return 1

    def second():
        return 1

    code = first.__code__
    with profile_lines(follow=[first, second], quiet=True) as profiler:
        first(), second(), second()
    assert sorted(line.hits for line in profiler.result.lines) == [1, 2]
    assert first.__code__ is code


def test_saved_calls_open_with_pstats(tmp_path):
    work = profile_calls(three_leaves, quiet=True)
    work()
    work.profiler.result.save(tmp_path / "out.prof")
    by_name = {key[2]: entry for key, entry in pstats.Stats(str(tmp_path / "out.prof")).stats.items()}
    assert by_name.keys() == {"three_leaves", "leaf", "<built-in method builtins.sum>"}
    assert [(caller[2], edge[0]) for caller, edge in by_name["leaf"][4].items()] == [("three_leaves", 3)]


def test_the_users_own_cprofile_goes_on_afterwards():
    with cProfile.Profile() as own:
        profile_calls(leaf, quiet=True)()
        three_leaves()
    assert any(getattr(entry.code, "co_name", "") == "three_leaves" for entry in own.getstats())


def test_misuse_is_explained():
    async def coroutine():
        pass

    for decorate, target in ((timed, coroutine), (timed, dict), (profile_calls, 3), (profile_lines, len)):
        with pytest.raises(TypeError, match="cannot"):
            decorate(target)
    with pytest.raises(ValueError, match="decode"):
        loadprof.span("x", stage="decoding")


@given(st.lists(st.integers(1, 10**12), min_size=1))
def test_percentiles_are_within_a_bucket_of_the_truth(durations):
    tally = Tally()
    for duration in durations:
        WallProfiler.count_run(tally, duration)
    result, ordered = WallProfiler.result_of(tally), sorted(durations)
    assert result.total_s == pytest.approx(sum(durations) / 1e9)
    assert result.p50_s == pytest.approx(ordered[(len(ordered) - 1) // 2] / 1e9, rel=0.032)
    assert result.max_s == pytest.approx(ordered[-1] / 1e9, rel=0.032)


@given(st.recursive(st.just([]), st.lists, max_leaves=12))
def test_operators_own_times_add_up_to_the_outermost(tree):
    activities = []

    def lay_out(children, start):
        end = start + 1
        for child in children:
            end = lay_out(child, end) + 1
        activities.append((f"op{len(children)}", "cpu", 1, start, end))
        return end

    whole = lay_out(tree, 0)
    assert sum(own for _, own, _ in tally_of(activities).values()) == whole
