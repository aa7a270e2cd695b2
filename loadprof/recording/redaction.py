"""Keep secrets on a command line out of recordings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

MASK = "REDACTED"
_SECRET_NAME = r"[\w.-]*(?:token|password|passwd|pwd|secret|credentials?|auth|authorization|key)"
_SECRET_OPTION = re.compile(rf"--?{_SECRET_NAME}", re.IGNORECASE)
_QUOTED_SECRET = re.compile(
    rf"""((?<![\w.-]){_SECRET_NAME}["']?\s*[=:]\s*)("[^"\n]{{12,}}"|'[^'\n]{{12,}}')""", re.IGNORECASE
)
_SECRETS = (
    (re.compile(r"(://)[^/@\s]+@"), rf"\1{MASK}@"),
    (re.compile(r"(://[^\s?]*\?)\S+"), rf"\1{MASK}"),
    (re.compile(r"\b(Bearer\s+)\S+", re.IGNORECASE), rf"\1{MASK}"),
    (re.compile(r"\b(?:hf_|ghp_|github_pat_|sk-|xox[a-z]-|AKIA)[\w-]{16,}"), MASK),
    (
        # As `name=value`, `"name": "value"`, or `--name value` inside a shell's -c string.
        re.compile(
            rf"""((?<![\w.-])(?:{_SECRET_NAME}["']?\s*[=:]\s*|--{_SECRET_NAME}\s+))("[^"]*"|'[^']*'|\S+)""",
            re.IGNORECASE,
        ),
        rf"\1{MASK}",
    ),
)


def redact(text: str) -> str:
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text


def redact_source(text: str) -> str:
    """In code, `key=name` is no secret, so only quoted values are masked."""
    for pattern, replacement in _SECRETS[:-1]:
        text = pattern.sub(replacement, text)
    return _QUOTED_SECRET.sub(rf'\1"{MASK}"', text)


def redact_command(words: Sequence[str]) -> str:
    return shlex.join(
        MASK if _SECRET_OPTION.fullmatch(before) and not word.startswith("--") else redact(word)
        for before, word in zip(["", *words], words, strict=False)
    )
