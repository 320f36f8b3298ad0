"""Keeping the credentials in a URL out of results, logs and messages."""

import re

_USER = re.compile(r"\b([a-z][a-z0-9+.-]+:/+).*@", re.IGNORECASE)
_QUERY = re.compile(r"\b([a-z][a-z0-9+.-]+:/+[^\s?]*)\?\S*", re.IGNORECASE)
_IN_PATH = re.compile(r"((?:pass(?:word|wd)?|pwd|token|secret|key)=)[^\s&/]+", re.IGNORECASE)


def redact(text: str) -> str:
    """Drop each URL's user, password and query. People type passwords unescaped, so be greedy."""
    if not re.search(r"[a-z]{2}:/", text, re.IGNORECASE):
        return text
    return _IN_PATH.sub(r"\1***", _QUERY.sub(r"\1", _USER.sub(r"\1", text)))
