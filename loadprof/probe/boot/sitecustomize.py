"""Python imports this at start-up. It waits for a DataLoader's module, and only then loads the probe.

Every Python that the command starts runs this file, so it imports next to nothing and keeps to syntax
that old versions can parse (hence the type comments).
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

BOOT_FOLDER = os.path.dirname(os.path.abspath(__file__))
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(BOOT_FOLDER))
SEAMS = {
    "torch.utils.data.dataloader": "torch_seams",
    "torchdata.stateful_dataloader.stateful_dataloader": "torch_seams.stateful",
    "torch._dynamo.trace_rules": "compiler",
    "mxnet.gluon.data.dataloader": "mxnet_seams",
}
RECORDING = os.environ.get("LOADPROF_RECORDING")


class Finder:
    """Exposes this one package, not the site-packages around it, and notices the DataLoader's import."""

    searching = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name == "loadprof":
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [os.path.dirname(PACKAGE_FOLDER)])
        if name not in SEAMS or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            spec.loader = ProbingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class ProbingLoader:
    def __init__(self, loader):
        # type: (Any) -> None
        self.loader = loader

    def __getattr__(self, name):
        # type: (str) -> Any
        return getattr(self.loader, name)

    def exec_module(self, module):
        # type: (Any) -> None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:
            __import__("loadprof.probe." + SEAMS[module.__name__], fromlist=["install"]).install(module)
        except Exception as error:
            sys.stderr.write("loadprof: cannot record this process: " + repr(error) + ". The job goes on.\n")


def leave_mark(name):
    # type: (str) -> None
    """Lets loadprof tell a command that used no loader from one that the probe never entered."""
    try:  # noqa: SIM105
        os.close(os.open(os.path.join(str(RECORDING), name), os.O_WRONLY | os.O_CREAT, 0o666))
    except OSError:
        pass


def run_shadowed_sitecustomize():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != BOOT_FOLDER]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


if __name__ == "sitecustomize":
    if RECORDING and sys.hexversion >= 0x030A0000:
        if "--multiprocessing-fork" not in sys.orig_argv:  # A worker must not wait for the disk.
            leave_mark("entered")
        sys.meta_path.insert(0, Finder())
    run_shadowed_sitecustomize()
