"""Checks that the guide to writing a deployer and `landscaper.sdk` have the same names."""

import re
from unittest.mock import Mock

from landscaper import sdk, testing
from landscaper.jobs.management import Management
from landscaper.jobs.storage import State
from tests.pages import ROOT

GUIDE = (ROOT / "docs" / "guides" / "writing-a-deployer.md").read_text()


def part(start, end):
    return GUIDE[GUIDE.index(start) : GUIDE.index(end, GUIDE.index(start))]


def names_in(text):
    """Returns the dotted Python name at the start of each piece of code."""
    return {found[0] for code in re.findall(r"`([^`\n]+)`", text) if (found := re.match(r"[\w.]+", code))}


def first_column(table):
    return names_in("\n".join(row.split("|")[1] for row in table.splitlines()[2:]))


def has(holder, dotted):
    first, _, rest = dotted.partition(".")
    return first in dir(holder) and (not rest or has(getattr(holder, first), rest))


def test_a_job_has_every_member_that_the_guide_shows():
    job = sdk.Job(Mock(secrets=[]), Mock(), Mock(), Mock(secrets=[], state=State))
    members = first_column(part("| Member of `Job`", "\n\n"))
    assert len(members) > 15
    assert [name for name in members if not has(job, name)] == []
    of_management = names_in(part("| `management`", "\n")) - {"management"}
    assert of_management <= set(dir(Management))
    of_monitors = {name.removeprefix("job.") for name in first_column(part("| Call |", "\n\n"))}
    assert len(of_monitors) > 3
    assert of_monitors <= set(dir(sdk.MonitorJob))


def test_the_sdk_has_every_name_that_the_guide_shows():
    helpers = names_in(part("The SDK also has these helpers", "\n## ")) - {"pod"}
    classes = {name for name in names_in(part("## Previews", "\n## ")) if name[0].isupper()}
    imported = {
        name for line in re.findall(r"from landscaper.sdk import (.*)", GUIDE) for name in line.split(", ")
    }
    for name in helpers | classes | imported:
        assert name.partition(".")[0] in sdk.__all__
        assert has(sdk, name)


def test_the_guide_shows_every_public_name():
    words = set(re.findall(r"\w+", GUIDE))
    assert {*sdk.__all__, *testing.__all__} <= words
