"""Translates the glob patterns of shells and of Go for `fnmatch`, which has no backslash and no `[^`."""

import re


def for_fnmatch(pattern: str) -> str:
    return re.sub(r"\\(.)|\[\^", _translated, pattern)


def _translated(found: re.Match[str]) -> str:
    if found[1] is None:
        return "[!"
    return f"[{found[1]}]" if found[1] in "*?[" else found[1]
