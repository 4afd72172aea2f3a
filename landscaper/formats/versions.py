"""Semantic versions and ranges, such as ^1, ~1.2, 1.x and ">=1.4, <2"."""

import re
from collections.abc import Iterable
from contextlib import suppress

from semantic_version import NpmSpec, Version

from landscaper.formats.errors import BadInput


def highest_in(wanted: str, tags: Iterable[str]) -> str | None:
    """A tag may start with v. Tags that are no versions are passed over, and so are pre-releases unless the
    range names one."""
    try:
        spec = NpmSpec(" ".join(re.sub(r"([<>=^~])\s+", r"\1", wanted).replace(",", " ").split()))
    except (ValueError, AttributeError):
        raise BadInput(f'"{wanted}" is no version range; write it like ^1, 1.2.x or ">=1.4 <2"') from None
    versions = {}
    for tag in tags:
        # A registry's tags cannot hold a plus sign, so Helm writes an underscore.
        with suppress(ValueError):
            versions[Version(tag.removeprefix("v").replace("_", "+"))] = tag
    best = spec.select(versions)
    return None if best is None else versions[best]
