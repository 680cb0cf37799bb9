"""Keeping keys out of whatever leaves the worker."""

import os
import re
from urllib.parse import unquote

HIDDEN = "[hidden]"
SHORTEST = 8  # below this, a value is a placeholder or a number, and hiding it would garble honest text

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|AUTH)$|SECRET_|PASSWORD_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/@:\s]{0,200}:([^/@\s]{1,200})@")
# Providers quote a part of a wrong key, which no list of known values would match.
_KEY_SHAPED = re.compile(r"(?<![\w-])sk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=[?&]key=)[\w-]+|(?<=://)[^/@\s]{1,400}(?=@)")

_secrets: list[str] = []


def learn(*secrets: str | None) -> None:
    known = {*_secrets, *(secret for secret in secrets if secret and len(secret) >= SHORTEST)}
    _secrets[:] = sorted(known, key=len, reverse=True)


def learn_environment() -> None:
    for name, value in os.environ.items():
        learn(value if _SECRET_NAME.search(name) else None)
        for password in _URL_PASSWORD.findall(value):
            learn(password, unquote(password))


def without_secrets(text: str) -> str:
    """Hide the values known to be secret, and change nothing else."""
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return text


def redact(text: str) -> str:
    """For error messages and logs: also hide what only looks like a key."""
    return _KEY_SHAPED.sub(HIDDEN, without_secrets(text)).encode(errors="replace").decode()
