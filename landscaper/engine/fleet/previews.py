"""Decides which branches and pull requests get a member. Such a member is called a preview.

`controller/listings.py` asks the git host, and stores the answer in a Secret. Only a listing that has fully
succeeded replaces the one before, and expiry is judged with it, since an outage hides new commits too. A
Fleet without a listing waits. So nothing that goes wrong there removes a member.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime

from pydantic import ValidationError

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.data import DataObject
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.generator import MAX_MEMBERS, Branches, Generate, Head, Listing
from landscaper.api.kinds.installation import Installation
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, listed_briefly
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, Waiting, outcome_of
from landscaper.formats.compression import packed, unpacked
from landscaper.formats.patterns import matches

_KEY = "listing"
_PULL_REQUEST = re.compile(r"pull request ([0-9]{1,18})\b")
# GitLab refuses a status whose link is longer.
_ADDRESS = re.compile(r"https?://[!-~]{1,247}")
_WHY = {
    "Expired": "has expired",
    "Fork": "comes from a fork",
    "Unsigned": "has a last commit that no trusted key has signed",
    "Unreadable": "has a last commit that cannot be fetched",
}


def listing_key(fleet: Fleet) -> Key:
    return Key(fleet.key.namespace, names.part_name(fleet.name, "fleet-listing"))


def empty_listing(fleet: Fleet) -> Listing:
    """The UID keeps a restored backup, or a former Fleet of this name, from deciding who is a member."""
    assert fleet.spec.generate
    return Listing(made_for=digest([fleet.metadata.uid, fleet.spec.generate.to_json()], 16))


def encoded(listing: Listing) -> dict[str, bytes]:
    return {_KEY: packed({"version": listing.version} | listing.to_json())}


def decoded(keys: Mapping[str, bytes]) -> Listing | None:
    """A listing can always be made again, so one that cannot be read counts as none."""
    try:
        listing = Listing.model_validate(unpacked(keys[_KEY]))
    except (KeyError, ValidationError, ValueError):
        return None
    return listing if listing.version == 1 else None


def listing_of(view: View, fleet: Fleet) -> Listing:
    """Raises Waiting unless a listing has succeeded for the Fleet's present generator."""
    content = view.content(Secret, listing_key(fleet))
    listing: Listing | None = content.parsed(decoded) if content else None
    if not listing or listing.made_for != empty_listing(fleet).made_for:
        raise Waiting(Reason.WAITING_FOR_SOURCE, f"waiting for the list of {_listed(fleet)}")
    if not listing.pin:
        raise Waiting(Reason.SOURCE_FAILED, f"cannot list {_listed(fleet)}: {listing.problem}", Phase.FAILED)
    return listing


def with_listing_told(view: View, fleet: Fleet, outcome: Outcome) -> Outcome:
    """Tells that the listing fails, which no broken preview may hide, or else whom it passes over."""
    if not fleet.spec.preview_source or not (outcome.failed or outcome.reason == Reason.SUCCEEDED):
        return outcome
    listing = listing_of(view, fleet)
    if listing.problem:
        detail = f"it keeps its members, as it cannot list {_listed(fleet)}: {listing.problem}"
        return outcome_of(fleet, Phase.FAILED, Reason.SOURCE_FAILED, detail)
    passed = [f"{head.id} {_WHY[head.state]}" for head in listing.heads if head.state != "Active"]
    if outcome.failed or not passed:
        return outcome
    detail = "; ".join(filter(None, [outcome.cause.detail, listed_briefly(passed, 5)]))
    return outcome_of(fleet, Phase.SUCCEEDED, Reason.SUCCEEDED, detail)


def _listed(fleet: Fleet) -> str:
    what = "branches" if fleet.spec.generate and fleet.spec.generate.branches else "pull requests"
    return f'the {what} of the Source "{fleet.spec.preview_source}"'


def deployed_numbers(view: View, fleet: Fleet) -> Iterator[int]:
    """Yields the pull requests that have a member."""
    for own in view.find(Installation, names.FLEET, *fleet.key):
        found = _PULL_REQUEST.match(own.metadata.annotations.get(names.FLEET_ORIGIN, ""))
        if found and not own.deleting:
            yield int(found[1])


def wanted_branches(wanted: Branches, commits: Mapping[str, str]) -> list[Head]:
    if not commits:
        raise BadInput("the repository shows no branch at all")
    return [
        Head(branch=branch, commit=commit)
        for branch, commit in sorted(commits.items())
        if matches(wanted.pattern, branch) and not any(matches(other, branch) for other in wanted.exclude)
    ]


def expiry_of(generate: Generate, head: Head) -> datetime | None:
    is_alive = head.state == "Active" and generate.lifetime
    return head.time + generate.lifetime if is_alive and head.time else None


def expiries_of(view: View, fleet: Fleet) -> dict[str, datetime]:
    """The status repeats these, because viewers may not read the listing."""
    generate = fleet.spec.generate
    if not generate or not generate.lifetime:
        return {}
    return {head.id: end for head in listing_of(view, fleet).heads if (end := expiry_of(generate, head))}


def with_expiry(generate: Generate, heads: list[Head], now: datetime) -> tuple[Head, ...]:
    ends = (expiry_of(generate, head) for head in heads)
    judged = tuple(
        head.replace(state="Expired") if end and end <= now else head
        for head, end in zip(heads, ends, strict=True)
    )
    if sum(head.state == "Active" for head in judged) > MAX_MEMBERS:
        raise BadInput(f"more than {MAX_MEMBERS:,} match; narrow spec.generate")
    return judged


def address_of(view: View, fleet: Fleet, preview: Installation) -> str:
    """Returns the address of a preview, if it is one that a link may lead to."""
    address = exported_address(view, fleet, preview)
    return address if _ADDRESS.fullmatch(address) else ""


def exported_address(view: View, fleet: Fleet, preview: Installation) -> str:
    """Returns what a preview has exported as its address. A sensitive one is not in its DataObject."""
    if not fleet.spec.generate:
        return ""
    key = f"{fleet.spec.generate.address_key}-{preview.metadata.annotations.get(names.FLEET_MEMBER)}"
    found = view.get(DataObject, Key(preview.key.namespace, names.data_object_name("", key)))
    return found.data if found and isinstance(found.data, str) else ""
