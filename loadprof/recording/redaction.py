"""Keep secrets on a command line out of recordings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

MASK = "REDACTED"
_PASSWORD = r"[\w.-]*(?:password|passwd|passphrase|pwd|secret|(?:api|access|secret)[_-]?key|(?<![a-z])pass)"
_TOKEN = r"(?<!eos_)(?<!bos_)(?<!pad_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)token"  # Not a tokeniser's.
# These names are also used for what is no secret, such as a dict's key.
_MAYBE_SECRET = (
    rf"[\w.-]*(?:{_TOKEN}|credentials?|auth|authorization|key|key[_-]?id|cookie|signature|webhook"
    r"|(?<![a-z])(?:pat|sas|sig))"
)
_SECRET_NAME = f"(?:{_PASSWORD}|{_MAYBE_SECRET})"
# The second form is yacs's: --opts DATA.PASSWORD value.
_SECRET_OPTION = re.compile(rf"--?{_SECRET_NAME}|(?-i:(?=[A-Z_.]+$))\w+\.{_SECRET_NAME}", re.IGNORECASE)
_LOGIN = r"""(?:-u|--user)\s+["']?[\w.@-]+:"""  # curl's, up to the password.
_IS_GIVEN = r"""["']?\]?\s*(?::\s*\w+\s*)?[=:]\s*[bfr]?"""
_QUOTED_SECRETS = [
    re.compile(rf"""({before})("[^"\n]{{{shortest},}}"|'[^'\n]{{{shortest},}}')""", re.IGNORECASE)
    for before, shortest in (
        (rf"(?<![\w.-]){_PASSWORD}{_IS_GIVEN}", 1),
        (rf"(?<![\w.-]){_MAYBE_SECRET}{_IS_GIVEN}", 12),
        (rf"""(?:environ(?:\.\w+)?[(\[]|getenv\()["']{_SECRET_NAME}["'](?:\s*,|\]\s*=)\s*""", 1),
        (r"auth\s*=?\s*\([^,()\n]+,\s*", 1),
    )
]
_IN_A_STRING = re.compile(rf"""((?<![\w.-]){_PASSWORD}=)[^\s"'{{]+""", re.IGNORECASE)
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_SECRETS = (
    (re.compile(r"(://)[^/@\s:]*:(?!\d+/)[^\s\"']*@"), rf"\1{MASK}@"),  # A password may hold / and @.
    (re.compile(r"(://)[^/@\s]+@"), rf"\1{MASK}@"),
    (re.compile(r"(://[^\s?]*\?)\S+"), rf"\1{MASK}"),
    (
        re.compile(
            r"""(\bBearer\s+|\bauthorization:\s*(?:basic|token)\s+|\bwandb\s+login\s+"""
            rf"""|\s{_LOGIN})[^\s"']+""",
            re.IGNORECASE,
        ),
        rf"\1{MASK}",
    ),
    (re.compile(r"\b(?:hf_|gh[pos]_|github_pat_|glpat-|sk-|xox[a-z]-|A[KS]IA|AIza|wandb_v1_)[\w-]{16,}"), MASK),
    (re.compile(r"\beyJ[\w-]{8,}\.[\w.-]+"), MASK),  # A JSON web token.
    (re.compile(r"(://hooks\.[\w.]+/|/webhooks?/)[^\s\"']+"), rf"\1{MASK}"),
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
    for pattern in _QUOTED_SECRETS:
        text = pattern.sub(rf'\1"{MASK}"', text)
    return _STRING.sub(lambda string: _IN_A_STRING.sub(rf"\1{MASK}", string[0]), text)


def redact_command(words: Sequence[str]) -> str:
    return shlex.join(map(_redact_word, ["", *words], words))


def _redact_word(before: str, word: str) -> str:
    option, equals, _ = word.partition("=")
    if equals and _SECRET_OPTION.fullmatch(option):
        return f"{option}={MASK}"
    if _SECRET_OPTION.fullmatch(before) and not word.startswith("--"):
        return MASK
    if login := re.fullmatch(rf"({_LOGIN}).+", f"{before} {word}"):
        return login[1].removeprefix(f"{before} ") + MASK
    return redact(word)
