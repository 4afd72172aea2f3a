"""Finds a chart's versions in the index of a chart repository."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import orjson

from landscaper.base.errors import BadInput, suggestion
from landscaper.base.values import as_text
from landscaper.formats import yaml
from landscaper.formats.archives import inflated
from landscaper.formats.folders import decoded
from landscaper.formats.versions import highest_in
from landscaper.sources.errors import Missing
from landscaper.sources.web import is_same_origin, joined

_ENTRIES = re.compile(r"^entries:\n(?P<indent> +)(?=\S)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"\n[^ #\n]")
_CHART_NAME = re.compile(r"""["']?(\w[-.\w]*)["']?:( \[\])?""")


@dataclass(frozen=True)
class Listing:
    """One version of a chart, as an index lists it."""

    version: str
    url: str
    sha256: str


def listings_in(index: bytes, name: str, repository: str) -> list[Listing]:
    """Returns the chart's versions in the order of the index. `repository` names it in errors.

    Like Helm, it passes over an entry that is empty or has no URL.
    """
    try:
        charts = _entries(decoded(inflated(index), "index.yaml"), name)
        if name not in charts:
            raise Missing(f'{repository} has no chart "{name}"{suggestion(name, charts)}')
        return [
            Listing(as_string(each["version"]), each["urls"][0].strip(), _sha256(each.get("digest")))
            for each in charts[name] or ()
            if each and each.get("urls") and "version" in each
        ]
    except (AttributeError, KeyError, TypeError, yaml.YamlError):
        raise BadInput(f"the index.yaml of {repository} is no index of a chart repository") from None


def chosen(listings: Sequence[Listing], name: str, wanted: str) -> list[Listing]:
    """Returns the listings of the version that Helm picks. One that was published again may have several."""
    versions = list(dict.fromkeys(each.version for each in listings))
    version = wanted if wanted in versions else highest_in(wanted or "*", versions, short_forms=True)
    if not version:
        raise no_version(name, wanted, versions)
    return [each for each in listings if each.version == version]


def no_version(name: str, wanted: str, versions: Iterable[str]) -> Missing:
    others = ", ".join(list(versions)[:5]) or "none"
    return Missing(f'the chart "{name}" has no version {wanted or "that is a release"}; there are {others}')


def address_in(repository: str, reference: str) -> str:
    """Resolves a URL against the repository's. A relative one inherits its query, which may hold a token."""
    base, _, query = repository.partition("?")
    if reference.startswith(("http://", "https://", "oci://")):
        return reference
    url = joined(base.rstrip("/") + "/", reference)
    return urlsplit(url)._replace(query=query).geturl() if query and is_same_origin(base, url) else url


def as_string(value: Any) -> str:
    """Reads a scalar as Helm does where it expects text: an unquoted 1.0 becomes "1"."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else as_text(value)


def _sha256(digest: Any) -> str:
    return as_string(digest).lower().removeprefix("sha256:")


def _entries(text: str, name: str) -> Any:
    """Returns the index's `entries`, in which only the named chart need have its versions."""
    with suppress(ValueError):
        return orjson.loads(text)["entries"] or {}
    # Public indexes have tens of megabytes, and parsing all of that takes many seconds.
    sections = _sections(text)
    if sections and name not in sections:
        return sections
    with suppress(yaml.YamlError):  # The section may use an anchor from another one.
        if sections:
            return yaml.load(text[sections[name]])
    return yaml.load(text)["entries"] or {}


def _sections(text: str) -> dict[str, slice]:
    """Returns where each chart is in an index that is laid out as Helm writes it, and nothing for another."""
    if not (entries := _ENTRIES.search(text)):
        return {}
    end = after.start() if (after := _TOP_LEVEL.search(text, entries.end())) else len(text)
    key = re.compile(rf"\n{entries['indent']}(?![# \n]|-\s)(.*)")
    keys = list(key.finditer(text, entries.start(), end))
    names = [_CHART_NAME.fullmatch(each[1]) for each in keys]
    ends = [*(each.start() for each in keys[1:]), end]
    found = {
        name[1]: slice(each.start(), stop)
        for name, each, stop in zip(names, keys, ends, strict=False)
        if name
    }
    return found if len(found) == len(keys) else {}
