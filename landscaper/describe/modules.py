"""Describes which modules are installed, and how a command would change that."""

from collections.abc import Iterable

from landscaper.api.kinds.module import Module, Release
from landscaper.api.meta.base import Json
from landscaper.base.errors import listed_briefly
from landscaper.describe.hierarchy import installations_of, real_modules
from landscaper.describe.states import health_of
from landscaper.engine.core.landscape import Landscape, View
from landscaper.engine.module.parts import parts_of
from landscaper.formats.versions import parse_version


def change_lines(
    before: list[Release], after: list[Release], about: Iterable[str]
) -> list[tuple[str, str, str]]:
    """Returns a sign, a text and a colour for each change to the releases on a Target.

    The modules in `about` and their dependencies are listed even if they stay as they are.
    """
    old, new = ({part.id: part for part in parts_of(releases)} for releases in (before, after))
    relevant = list(about)
    for name in relevant:
        if part := new.get(name) or old.get(name):
            relevant += [dependency for dependency in part.needs if dependency not in relevant]
    lines = []
    for name, part in (new | {name: part for name, part in reversed(old.items()) if name not in new}).items():
        subject = (
            f"{part.release.name}: {part.binding.name} for {part.consumer}"
            if part.binding
            else str(part.release)
        )
        users = sorted(user.id for user in new.values() if name in user.needs and not user.binding)
        why = f" (needed by {listed_briefly(users)})" if users and not part.binding else ""
        if name not in new:
            lines.append(("-", f"remove {subject}", "red"))
        elif name not in old:
            lines.append(("+", f"install {subject}{why}", "green"))
        elif part.binding:
            continue
        elif (previous := old[name].release.version) != part.release.version:
            verb = "upgrade" if parse_version(previous) < parse_version(part.release.version) else "downgrade"
            lines.append(("~", f"{verb} {name} {previous} -> {part.release.version}{why}", "yellow"))
        elif name in relevant:
            lines.append(("=", f"keep {subject}{why}", ""))
    return lines


def installed_modules(landscape: Landscape) -> list[Json]:
    """Returns each module on each Target, with the Modules that ask for it and the modules that need it."""
    entries: dict[tuple[str, str, str], Json] = {}

    def entry(module: Module, name: str) -> Json:
        place = {"namespace": module.key.namespace, "target": module.spec.target, "name": name}
        fresh = place | {"version": "", "phase": "Pending", "health": "", "modules": [], "neededBy": []}
        return entries.setdefault((module.key.namespace, module.spec.target, name), fresh)

    modules = real_modules(landscape)
    for module in modules:
        installations = installations_of(View(landscape, {}), module)
        for release in module.status.modules:
            installation = installations.get(release.name)
            health = health_of(installation) if installation else None
            entry(module, release.name).update(
                version=release.version,
                phase=(installation and installation.status.phase) or "Pending",
                health=health.state if health else "",
            )
            for wanted in release.requires:
                users = entry(module, wanted.module)["neededBy"]
                user = {"name": release.name, "version": wanted.version}
                if user not in users:
                    users.append(user)
    for module in modules:
        own = entry(module, module.spec.name)
        own["modules"].append(module.name)
        own["phase"] = module.status.phase or own["phase"]
        own["health"] = module.status.health.state if module.status.health else own["health"]
    return [entries[key] for key in sorted(entries)]
