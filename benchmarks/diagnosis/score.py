"""How often `loadprof run` names the planted stage, finding and line. Every script is confined to two CPUs."""

import argparse
import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
LOADPROF = [sys.executable, "-m", "loadprof"]
CPUS = sorted(os.sched_getaffinity(0))[:2]


def cases_of(group):
    return [case for path in sorted(HERE.glob(f"{group}_*.py")) for case in importlib.import_module(path.stem).CASES]


def source_of(case, cured):
    text = (HERE / case.script).read_text()
    for old, new in case.cure if cured else ():
        assert text.count(old) == 1, (case.script, old)
        text = text.replace(old, new)
    return text


def report_of(case, folder, cured=False):
    """A run that `folder` already holds is judged again by today's rules."""
    if not (folder / "run/recording").exists():
        folder.mkdir(parents=True, exist_ok=True)
        script = folder / Path(case.script).name
        script.write_text(source_of(case, cured))
        command = [*LOADPROF, "run", "-o", "run", "--", sys.executable, *case.launcher, script.name]
        if case.shm_mb:
            mount = f'mount -t tmpfs -o size={case.shm_mb}m tmpfs /dev/shm && exec "$@"'
            command = ["unshare", "-rm", "sh", "-c", mount, "sh", *command]
        with open(folder / "output.txt", "w") as output:
            environment = {**os.environ, "PYTHONPATH": str(HERE)}
            job = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
            )
        try:
            job.wait(case.stop_after_s if case.stop_after_s and not cured else 120)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            job.wait()
    shown = subprocess.run([*LOADPROF, "report", "run", "--json", "-"], cwd=folder, capture_output=True, text=True)
    return json.loads(shown.stdout) if shown.stdout else {"loaders": [], "findings": [], "run": {"exit_status": None}}


def alarms(report):
    return [finding for finding in report["findings"] if finding["severity"] != "info"]


def verdict_of(report):
    first = next(iter(alarms(report)), None)
    return next((loader["bottleneck"] for loader in report["loaders"]), None), first and first["id"]


def rate_of(report):
    """With the gaps between epochs."""
    loader = next(iter(report["loaders"]), None)
    return loader and loader["lost_s"] and loader["samples"] * (loader["lost_share"] or 0) / loader["lost_s"]


def judge(case, report):
    """Each check that applies to this case, and whether it passed."""
    bottleneck, first = verdict_of(report)
    checks = {"right bottleneck": bottleneck == case.bottleneck} if case.bottleneck else {}
    if not case.findings:
        return checks | {"no warning on a control": bool(report["loaders"]) and first is None}
    checks["right finding first"] = first == case.findings[0]
    checks["those findings and no other"] = {finding["id"] for finding in alarms(report)} == set(case.findings)
    if case.line:
        (number,) = [n for n, text in enumerate(source_of(case, False).splitlines(), 1) if case.line in text]
        place = next((found["location"] for found in alarms(report) if found["id"] == case.findings[0]), None)
        checks["guilty line"] = bool(place) and (Path(place["file"]).name, place["line"]) == (
            Path(case.script).name,
            number,
        )
    return checks


def judge_twin(case, report, twin):
    is_gone = twin["run"]["exit_status"] == 0 and not {finding["id"] for finding in alarms(twin)} & set(case.findings)
    checks = {"gone in the cured twin": is_gone}
    if case.bottleneck not in (None, "none") and any(finding["lost_s"] for finding in alarms(report)[:1]):
        checks["twin is 10% faster or more"] = (rate_of(twin) or 0) > 1.1 * (rate_of(report) or 0)
    return checks


def describe(report):
    found = [one["id"] + (f":{one['location']['line']}" if one["location"] else "") for one in alarms(report)]
    return f"{verdict_of(report)[0]}, {' '.join(found) or 'no warning'}"


def score(group, cases, folder, with_twins):
    passed, applied = Counter(), Counter()
    for case in cases:
        name = case.script.removesuffix(".py")
        report = report_of(case, folder / name)
        checks, seen = judge(case, report), describe(report)
        if case.cure and with_twins:
            twin = report_of(case, folder / f"{name}-cured", cured=True)
            checks |= judge_twin(case, report, twin)
            seen += f"; cured: {describe(twin)}"
        applied.update(checks.keys())
        passed.update(check for check, ok in checks.items() if ok)
        missed = [check for check, ok in checks.items() if not ok]
        planted = (
            f"  MISSED {', '.join(missed)}; planted {case.bottleneck}, {' '.join(case.findings)}" if missed else ""
        )
        print(f"{name:44} {seen}{planted}", flush=True)
    print(f"\n{group}: {len(cases)} scripts")
    for check, total in applied.items():
        print(f"  {check:28} {passed[check]:3} of {total:3}  {passed[check] / total:.0%}", flush=True)


@contextlib.contextmanager
def busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as burner:
        try:
            yield
        finally:
            burner.kill()


def repeat(cases, folder, repeats):
    for case in cases:
        name, tallies = case.script.removesuffix(".py"), []
        for condition, load in (("quiet", contextlib.nullcontext), ("loaded", busy_core)):
            with load():
                runs = [report_of(case, folder / f"{name}-{condition}-{number}") for number in range(repeats)]
            verdicts = Counter(map(verdict_of, runs)).most_common()
            tallies.append(f"{condition}: " + "; ".join(f"{n}x {stage}, {first}" for (stage, first), n in verdicts))
        print(f"{name:44} {' | '.join(tallies)}", flush=True)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--groups", default="first,later", help="`later` was written after the rules")
    arguments.add_argument("--only", default="", help="scripts with one of these in their name, apart by commas")
    arguments.add_argument("--no-twins", action="store_true")
    arguments.add_argument("--repeats", type=int, help="instead, repeat each script, also with one core kept busy")
    arguments.add_argument("--keep", type=Path, help="save the runs here, and reuse those that it holds")
    options = arguments.parse_args()
    os.sched_setaffinity(0, CPUS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        for group in options.groups.split(","):
            cases = [case for case in cases_of(group) if any(part in case.script for part in options.only.split(","))]
            if options.repeats:
                repeat(cases, folder, options.repeats)
            else:
                score(group, cases, folder, not options.no_twins)


if __name__ == "__main__":
    main()
