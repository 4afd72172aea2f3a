"""Waits until the readiness checks that are written in CEL hold."""

from collections.abc import Collection, Mapping

from landscaper.api.meta.base import Json
from landscaper.apply.health.item import ItemJudge
from landscaper.apply.health.judge import waits_for
from landscaper.apply.model.options import CelCheck
from landscaper.apply.wait.readiness import locate
from landscaper.base.errors import located
from landscaper.kube.client import Client
from landscaper.runtime.watch import Located, Progress, selections_for, wait_until

# Each object with its name in the expressions. The name is empty for an object that is checked as `self`.
Subjects = list[tuple[str, Located]]


async def subjects_of(
    client: Client, check: CelCheck, applied: Collection[Located], namespace: str
) -> Subjects:
    subjects: Subjects = []
    for wanted in check.objects:
        if wanted.name:
            subjects.append((wanted.key, await locate(client, wanted, namespace)))
        else:
            group = wanted.api_version.rpartition("/")[0]
            subjects += [
                ("", place) for place in applied if (place[0].group, place[0].name) == (group, wanted.kind)
            ]
    return subjects


async def wait_for_cel(judge: ItemJudge, check: CelCheck, subjects: Subjects, progress: Progress) -> None:
    async def unmet(seen: Mapping[Located, Json]) -> str | None:
        for _, (kind, key) in subjects:
            if (kind, key) not in seen:
                return f"waiting for {kind.name} {key}: it does not exist"
        named = {name: seen[place] for name, place in subjects if name}
        alone = [place for name, place in subjects if not name]
        causes = []
        for checked in [[place] for place in alone] or [places]:
            label = ", ".join(f"{kind.name} {key}" for kind, key in checked)
            own = await judge.by_check(check, seen[checked[0]] if alone else None, named)
            verdicts = [own] if own else [await judge.by_default(place[0], seen[place]) for place in checked]
            with located(f"{label} has failed"):
                causes += [f"waiting for {label}: {cause}" for cause in map(waits_for, verdicts) if cause]
        return next(iter(causes), None)

    places = [place for _, place in subjects]
    if places:
        await wait_until(judge.client, selections_for(places), unmet, progress)
