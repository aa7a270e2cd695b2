"""What a training framework is using a loader for, going by its functions on the stack."""

from __future__ import annotations

import sys
import traceback

from loadprof.recording.events import PREDICTION, SANITY_CHECK, TEST, TRAINING, VALIDATION

_LIGHTNING = ("lightning", "pytorch_lightning")
# They build a new loader in the place of the user's.
REBUILDERS = (*_LIGHTNING, "lightning_fabric", "accelerate")

# A package, the end of a module's name and a function, either of which may be left open. The first row that fits wins.
_ROLES = (
    (_LIGHTNING, "", "_run_sanity_check", SANITY_CHECK),
    (_LIGHTNING, "", "_test_impl", TEST),
    (_LIGHTNING, ".prediction_loop", "", PREDICTION),
    (_LIGHTNING, ".evaluation_loop", "", VALIDATION),
    (_LIGHTNING, ".fit_loop", "", TRAINING),
    (("transformers",), ".trainer", "predict", PREDICTION),
    (("transformers",), ".trainer", "evaluate", VALIDATION),
    (("transformers",), ".trainer", "train", TRAINING),
)
_PACKAGES = {package for row in _ROLES for package in row[0]}


def is_training(role: tuple[str, str] | None) -> bool:
    """Trainer turns gradients off only inside each step of an evaluation."""
    return bool(sys.modules["torch"].is_grad_enabled()) and (role is None or role[0] == TRAINING)


def current_role() -> tuple[str, str] | None:
    """With the framework's package."""
    if not any(package in sys.modules for package in _PACKAGES):
        return None
    stack = traceback.walk_stack(sys._getframe())
    calls = {(str(frame.f_globals.get("__name__")), frame.f_code.co_name) for frame, _ in stack}
    for packages, ending, wanted, role in _ROLES:
        for module, function in calls:
            if (
                (package := module.partition(".")[0]) in packages
                and module.endswith(ending)
                and wanted in ("", function)
            ):
                return role, package
    return None
