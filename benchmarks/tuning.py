"""What `tune` gains, how often it sees a gain that is not there, and what two other tuners find."""

import json
import os
import subprocess
import tempfile
import time

from harness import HERE, LOADPROF, PYTHON, TOOLS, images, parser

SCRIPT = str(HERE / "tuned.py")


def timed(*command, **options):
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, **options)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout, time.monotonic() - began


def tune(*arguments):
    text, seconds = timed(LOADPROF, "tune", "--json", "-", *arguments)
    return json.loads(text), seconds


def show(name, report, seconds):
    print(f"{name}: {report['baseline']['samples_per_s']:,.0f} samples/s before; done in {seconds:.0f} s")
    settings = report["best_settings_only"]["samples_per_s"]
    for role in ("best_settings_only", "best_without_cache", "best"):
        row = report[role]
        gain = (
            f"{row['ratio']:.2f}x ({row['ratio_low']:.2f} to {row['ratio_high']:.2f})" if row["changes"] else "no gain"
        )
        print(
            f"  {role:19} {gain}, {row['samples_per_s'] / settings:.2f}x the settings: {', '.join(row['changes'])}",
            flush=True,
        )


def peers(folder):
    """One training script for all. loadtune builds its own loader, and starts from no workers."""
    show("loadprof, the script", *tune("--", PYTHON, SCRIPT, folder, "0"))
    commands = {
        "loadtune": [TOOLS / "loadtune", "tune", SCRIPT, "--steps", "20", "--warmup", "4"],
        "train-doctor": [TOOLS / "train-doctor", "fix", "--no-card", "--quiet", "--", PYTHON, SCRIPT, folder, "0"],
    }
    for name, command in commands.items():
        text, seconds = timed(*command, env={**os.environ, "IMAGES": folder})
        print(f"{name}, done in {seconds:.0f} s:", *text.splitlines()[-25:], sep="\n  ", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", default="imagenet,latency,tiny-tensors,tensors,consumer-bound,peers")
    arguments.add_argument("--runs", type=int, default=20, help="of the consumer-bound job")
    options = arguments.parse_args()
    folder = images(options)
    for part in options.parts.split(","):
        if part == "peers":
            peers(folder)
        elif part == "consumer-bound":
            reports = [tune("--", PYTHON, SCRIPT, folder, "250")[0] for _ in range(options.runs)]
            print(f"{part}: {sum(bool(report['best']['changes']) for report in reports)} wins in {len(reports)} runs")
        else:
            show(part, *tune(*[folder] if part == "imagenet" else [f"{SCRIPT}:loader", "--arg", f"name={part}"]))


if __name__ == "__main__":
    main()
