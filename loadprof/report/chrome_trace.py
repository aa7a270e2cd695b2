"""A trace in the JSON format that Perfetto and chrome://tracing open."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import Any

from loadprof.analysis.trace import Trace

_EVENTS_AT_ONCE = 500  # A million of them as dictionaries would take half a gigabyte.


def render_trace(trace: Trace) -> str:
    events = _events(trace)
    parts = iter(lambda: list(itertools.islice(events, _EVENTS_AT_ONCE)), [])
    listed = ",".join(json.dumps(part, separators=(",", ":"))[1:-1] for part in parts)
    return f'{{"displayTimeUnit":"ms","traceEvents":[{listed}]}}'


def _events(trace: Trace) -> Iterator[dict[str, Any]]:
    origin_ns = min((lane.slices[0].start_ns for lane in trace.lanes if lane.slices), default=0)
    # Above any process id, which viewers would take for that process's main thread.
    first_tid = max((lane.pid for lane in trace.lanes), default=0) + 1
    places = [{"pid": lane.pid, "tid": first_tid + number} for number, lane in enumerate(trace.lanes)]
    for order, (pid, name) in enumerate({lane.pid: lane.process for lane in trace.lanes}.items()):
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": order}}
    for order, (lane, place) in enumerate(zip(trace.lanes, places, strict=True)):
        yield {"ph": "M", "name": "thread_name", **place, "args": {"name": lane.name}}
        yield {"ph": "M", "name": "thread_sort_index", **place, "args": {"sort_index": order}}
        for name, category, start_ns, end_ns, batch in lane.slices:
            times = {"ts": (start_ns - origin_ns) / 1000, "dur": (end_ns - start_ns) / 1000}
            details = {"args": {"epoch/batch": batch.partition("/")[2]}} if batch else {}
            yield {"ph": "X", "name": name, "cat": category, **place, **times, **details}
    for number, arrow in enumerate(trace.arrows, 1):
        flow = {"name": "batch", "cat": "batch", "id": number}
        yield {"ph": "s", **flow, **places[arrow.from_lane], "ts": (arrow.from_ns - origin_ns) / 1000}
        yield {"ph": "f", "bp": "e", **flow, **places[arrow.to_lane], "ts": (arrow.to_ns - origin_ns) / 1000}
