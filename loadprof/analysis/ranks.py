"""A job as a whole: which ranks share which machine, and how each fares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.results import JobReport, LoaderReport, Node, RankRow
from loadprof.recording import events
from loadprof.recording.reader import Recording

_MOST_RANKS = 1 << 20


class Hosts:
    def __init__(self, recording: Recording, loaders: Iterable[LoaderData]) -> None:
        self._machines: dict[str, dict[int | None, events.Machine]] = defaultdict(dict)
        for machine in recording.all(events.Machine):
            self._machines[machine.host][machine.pid] = machine
        ranks: dict[str, set[int]] = defaultdict(set)
        workers: dict[str, dict[events.Process | None, int]] = defaultdict(lambda: defaultdict(int))
        for data in loaders:
            ranks[data.host].add(data.settings.rank)
            # One process's loaders mostly take turns.
            workers[data.host][data.consumer] = max(workers[data.host][data.consumer], data.settings.workers)
        self.nodes = {
            host: Node(host, sorted(own), sum(workers[host].values()), self._cpus_of(host))
            for host, own in sorted(ranks.items(), key=lambda item: min(item[1]))
        }

    def _cpus_of(self, host: str) -> float | None:
        """Tasks may each be bound to CPUs of their own."""
        machines = self._machines[host].values()
        numbers = {number for machine in machines for number in machine.cpu_numbers}
        quotas = [machine.quota_cpus for machine in machines]
        quota = max(filter(None, quotas)) if quotas and all(quotas) else None
        most = len(numbers) or max((machine.allowed_cpus or 0 for machine in machines), default=0)
        return min(filter(None, (most, quota)), default=None)

    def machine_of(self, data: LoaderData) -> events.Machine | None:
        machines = self._machines[data.host]
        return machines.get(data.consumer.pid if data.consumer else None) or next(iter(machines.values()), None)

    def cpus_for(self, data: LoaderData) -> float | None:
        """Its rank's share."""
        node, machine = self.nodes[data.host], self.machine_of(data)
        return node.cpus and min(node.cpus / len(node.ranks), (machine and machine.allowed_cpus) or node.cpus)


def job_of(reports: list[LoaderReport], loaders: Iterable[LoaderData], hosts: Hosts) -> JobReport | None:
    """None for a single process. `reports` are worst first; each rank is shown by the same loader, if it has it."""
    settings = [data.settings for data in loaders]
    seen = {loader.rank for loader in settings}
    ranks = min(_MOST_RANKS, max((max(loader.ranks or 0, loader.rank + 1) for loader in settings), default=0))
    if ranks < 2 or not reports:
        return None
    shown: dict[int, LoaderReport] = {}
    for report in sorted(reports, key=lambda report: report.name != reports[0].name):
        shown.setdefault(report.rank, report)
    rows = [
        RankRow(rank, one.host, one.name, one.workers, one.batches, one.samples_per_s, one.lost_share, one.bottleneck)
        for rank, one in sorted(shown.items())
    ]
    rates = [row.samples_per_s for row in rows if row.loader == reports[0].name]
    return JobReport(
        ranks=ranks,
        missing_ranks=sorted(set(range(ranks)) - seen),
        samples_per_s=None if None in rates else sum(filter(None, rates)),
        by_rank=rows,
        nodes=list(hosts.nodes.values()),
    )
