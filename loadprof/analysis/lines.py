"""From each process's line times to the hottest lines and their functions."""

from __future__ import annotations

from collections import defaultdict

from loadprof.analysis.deep import common_fields
from loadprof.analysis.deep_results import LazyDecoding, Line, LinesReport, Listing
from loadprof.analysis.results import Finding, Location
from loadprof.profilers.lines import KEY_LENGTH
from loadprof.profilers.tally import Tally
from loadprof.recording import events
from loadprof.recording.reader import Recording

# Pillow asks an image to load before every operation, which costs a little even when it has.
_LEAST_DECODING_SHARE_OF_TRANSFORM = 0.1
_LEAST_DECODING_SHARE = 0.02
_WORST_SLOWDOWN = 20  # Of a line that does nothing but call.


def _latest(recording: Recording) -> list[events.LineTimes]:
    return [last for stream in recording.streams if (last := stream.last(events.LineTimes))]


def merged_lines(recording: Recording) -> Tally:
    return Tally.of_rows((row for times in _latest(recording) for row in times.lines), KEY_LENGTH)


def summarise_lines(recording: Recording, findings: list[Finding]) -> LinesReport:
    common, latest, launched = common_fields(recording, findings), _latest(recording), recording.first(events.Launched)
    samples = max(1, common["window"].samples)
    sources = {(source.file, source.first_line): source for source in recording.all(events.Source)}
    texts = {function: source.text.split("\n") for function, source in sources.items()}
    routes = Tally.of_rows((row for times in latest for row in times.routes), 5)
    main_routes = {key[:2]: key[2:] for key in sorted(routes, key=routes.__getitem__)}
    times_by_line = merged_lines(recording)
    all_ns = sum(_own_ns(*times) for _, *times in times_by_line.values()) or 1

    lines, by_function, by_transform = [], Tally(), Tally()
    for (file, first, name, number), (hits, measured_ns, inner_ns, added_ns) in times_by_line.items():
        own_ns = _own_ns(measured_ns, inner_ns, added_ns)
        ns = own_ns + min(inner_ns, measured_ns)
        transform, *caller = main_routes.get((file, first), ("", "", 0))
        text, source = texts.get((file, first), []), sources.get((file, first))
        by_function.count((file, first, name), own_ns, ns)
        lines.append(
            Line(
                *(file, number, name, hits),
                ms=own_ns / 1e6,
                total_ms=ns / 1e6,
                ms_per_sample=own_ns / 1e6 / samples,
                share=own_ns / all_ns,
                is_rough=added_ns > own_ns,
                source=text[number - first].strip() if 0 <= number - first < len(text) else "",
                transform=transform or None,
                called_from=_location(*caller) if source and not source.is_users else None,
            )
        )
    functions = [
        Listing(
            *(file, first, name, source.target, source.is_users),
            ms=own_ns / 1e6,
            total_ms=ns / 1e6,
            share=own_ns / all_ns,
            source=texts[file, first],
        )
        for (file, first, name), (own_ns, ns) in by_function.items()
        if (source := sources.get((file, first)))
    ]
    possible: dict[str, list[str]] = defaultdict(list)
    for target, name in sorted({(target, name) for times in latest for target, name in times.seen}):
        possible[target].append(name)
    for key, (ns,) in routes.items():
        by_transform[key[2:3]] = max(by_transform.get(key[2:3], [0]), [ns])
    targets = launched.targets if launched else []
    return LinesReport(
        **common,
        targets=targets,
        lines=sorted(lines, key=lambda line: -line.ms),
        functions=sorted(functions, key=lambda function: -function.ms),
        lazy_decoding=_lazy_decoding(latest, by_transform, all_ns, samples),
        unmatched_targets=[target for target in targets if target not in possible and (target != "all" or not lines)],
        possible_targets={target: names for target, names in possible.items() if ":" not in target},
    )


def _own_ns(measured_ns: int, inner_ns: int, added_ns: int) -> int:
    own_ns = max(0, measured_ns - inner_ns)
    return max(own_ns - added_ns, own_ns // _WORST_SLOWDOWN)


def _location(file: str, line: int) -> Location | None:
    return Location(file, line) if file else None


def _lazy_decoding(
    latest: list[events.LineTimes], by_transform: Tally, all_ns: int, samples: int
) -> list[LazyDecoding]:
    """`by_transform` has the time of each transform's outermost function."""
    places = Tally.of_rows((row for times in latest for row in times.decoding), 3)
    main_places = {key[0]: key[1:] for key in sorted(places, key=places.__getitem__)}
    totals = Tally.of_rows(((key[0], ns) for key, (ns,) in places.items()), 1)
    found = [
        LazyDecoding(key[0], _location(*main_places[key[0]]), ns / 1e6 / samples, min(1.0, ns / by_transform[key][0]))
        for key, (ns,) in totals.items()
        if by_transform.get(key, [0])[0] > 0 and ns > _LEAST_DECODING_SHARE * all_ns
    ]
    found = [entry for entry in found if entry.share_of_transform > _LEAST_DECODING_SHARE_OF_TRANSFORM]
    return sorted(found, key=lambda entry: -entry.ms_per_sample)
