"""The seconds that each verb and API call takes, on small inputs and on extreme ones."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HERE, LOADPROF, PYTHON
from PIL import Image

from loadprof.workloads.sample import sample_folder

EXTREMES = HERE / "extremes.py"
PROFILE = "import sys; sys.path.insert(0, {!r}); import extremes, loadprof; loadprof.profile(extremes.{})"
RECORD = f"import runpy, loadprof\nwith loadprof.record(): runpy.run_path({str(EXTREMES)!r}, run_name='__main__')"


def large_photographs(folder):
    folder.mkdir()
    for number, path in enumerate(sorted(sample_folder().rglob("*.[jJ][pP]*"))[:16]):
        Image.open(path).resize((4000, 3000)).save(folder / f"{number}.jpg", quality=92)
    return folder


def large_tree(root, files):
    """Links to one photograph for each class, so that it takes no room."""
    photograph = next(sample_folder().rglob("*.[jJ][pP]*")).read_bytes()
    for group in range(1000):
        (folder := root / f"n{group:08}").mkdir(parents=True)
        (first := folder / "0.JPEG").write_bytes(photograph)
        for number in range(1, files // 1000):
            os.link(first, f"{folder}/{number}.JPEG")
    return root


def seconds(command, folder):
    started = time.monotonic()
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, (str(HERE), os.environ.get("PYTHONPATH"))))}
    result = subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True)
    return f"{time.monotonic() - started:.1f}" + f" FAILED {result.stderr[-300:]!r}" * bool(result.returncode)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--files", type=int, default=1_281_000)
    arguments.add_argument("--only", default="", help="the inputs whose names hold this")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, call = f"{EXTREMES}:small", "small(batch={})".format
        inputs = {
            "the sample": (list, None, ["sweep", "placement"]),
            "32x32, batch 1": (lambda: [small, "-b", 1], call(1), []),
            "32x32, batch 4,096": (lambda: [small, "-b", 4096], call(4096), ["tune"]),
            "32x32, 32 workers": (lambda: [small, "-j", 32], None, []),
            "200 transforms": (lambda: [f"{EXTREMES}:many_transforms"], "many_transforms()", ["tune"]),
            "500 loaders": (lambda: ["--", PYTHON, EXTREMES], None, []),
            "12 megapixels": (lambda: [large_photographs(Path(scratch, "large")), "-b", 8], None, ["tune"]),
            "1,281,000 files": (lambda: [large_tree(Path(scratch, "tree"), options.files)], None, []),
        }
        for number, (name, (make, loader, others)) in enumerate(inputs.items()):
            if options.only not in name:
                continue
            target, run = make(), f"run{number}"
            commands = {"run": [LOADPROF, "run", "-o", run, *target]}
            commands |= {verb: [LOADPROF, verb, *target] for verb in ("lines", "calls", "trace", *others)}
            commands.get("tune", []).extend(["--seconds", 30])
            commands |= {
                "report": [LOADPROF, "report", run, "-o", "page.html"],
                "whatif": [LOADPROF, "whatif", run],
                "compare": [LOADPROF, "compare", run, run],
            }
            if loader:
                commands["profile()"] = [PYTHON, "-c", PROFILE.format(str(HERE), loader)]
            if target[:1] == ["--"]:
                commands |= {"record()": [PYTHON, "-c", RECORD], "alone": target[1:]}
            print(
                f"{name}:", *(f"{verb} {seconds(command, scratch)};" for verb, command in commands.items()), flush=True
            )


if __name__ == "__main__":
    main()
