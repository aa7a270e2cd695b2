"""The profiler for PyTorch data loaders."""

# The probe imports this package into the user's processes, so it must import nothing eagerly.
__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loadprof.api.driving import profile
    from loadprof.api.recording import record
    from loadprof.probe.user_spans import span
    from loadprof.profilers.decorators import profile_calls, profile_lines, profile_torch, timed
    from loadprof.workloads.standard import build_loaders

__all__ = ["build_loaders", "profile", "profile_calls", "profile_lines", "profile_torch", "record", "span", "timed"]
_HOMES = {
    "build_loaders": "workloads.standard",
    "profile": "api.driving",
    "record": "api.recording",
    "span": "probe.user_spans",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'loadprof' has no attribute {name!r}")
    from importlib import import_module

    value = globals()[name] = getattr(import_module(f"loadprof.{_HOMES.get(name, 'profilers.decorators')}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
