"""Parses and compares semantic versions and ranges, such as ^1, ~1.2, 1.x and ">=1.4, <2"."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from semantic_version import NpmSpec, Version

from landscaper.formats.errors import BadInput

_MAX_LENGTH = 256


def highest_in(wanted: str, tags: Iterable[str]) -> str | None:
    """Returns the highest tag in the range, or None. A tag may start with v.

    Tags that are not versions are skipped, and so are pre-releases unless the range names one.
    """
    spec, versions = parse_range(wanted), {}
    for tag in tags:
        # A registry's tags cannot hold a plus sign, so Helm writes an underscore.
        with suppress(ValueError):
            if len(tag) <= _MAX_LENGTH:
                versions[Version(tag.removeprefix("v").replace("_", "+"))] = tag
    best = spec.select(versions)
    return None if best is None else versions[best]


def is_in(wanted: str, version: str) -> bool:
    """Returns whether the version is in the range. A pre-release counts as the release that it leads to."""
    parsed = parse_version(version)
    return any(parse_range(wanted).match(each) for each in (parsed, parsed.truncate()))


@lru_cache(4096)
def parse_version(text: str) -> Version:
    """Parses a version, which may start with v and may lack its minor and patch numbers."""
    _check_length(text, "version")
    try:
        return Version.coerce(text.strip().removeprefix("v"))
    except ValueError:
        raise BadInput(f'"{text}" is no version; write it like 1.4.0') from None


@lru_cache(1024)
def parse_range(wanted: str) -> NpmSpec:
    _check_length(wanted, "version range")
    try:
        return NpmSpec(" ".join(re.sub(r"([<>=^~])\s+", r"\1", wanted).replace(",", " ").split()))
    except (ValueError, AttributeError):
        raise BadInput(f'"{wanted}" is no version range; write it like ^1, 1.2.x or ">=1.4 <2"') from None


def _check_length(text: str, what: str) -> None:
    if len(text) > _MAX_LENGTH:
        raise BadInput(f"a {what} may have at most {_MAX_LENGTH} characters")
