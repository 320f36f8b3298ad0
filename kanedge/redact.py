"""Keeping the credentials in a URL out of results, logs and messages."""

import re
from typing import Any, TextIO

_USER = re.compile(r"\b([a-z][a-z0-9+.-]+:/+).*@", re.IGNORECASE)
_QUERY = re.compile(r"\b([a-z][a-z0-9+.-]+:/+[^\s?]*)\?\S*", re.IGNORECASE)
_IN_PATH = re.compile(r"((?:pass(?:word|wd)?|pwd|token|secret|key)=)[^\s&/]+", re.IGNORECASE)


def redact(text: str) -> str:
    """Drop each URL's user, password and query. People type passwords unescaped, so be greedy."""
    if not re.search(r"[a-z]{2}:/", text, re.IGNORECASE):
        return text
    return _IN_PATH.sub(r"\1***", _QUERY.sub(r"\1", _USER.sub(r"\1", text)))


def redact_argument(text: str) -> str:
    """For what is neither a file nor a valid URL, and so may be a mistyped URL."""
    return re.sub(r".*:.*@", "", redact(text))


class RedactingStream:
    """For standard error, where the argument parser and other libraries quote what they got."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(redact(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
