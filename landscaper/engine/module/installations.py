"""Creates and updates the Installations of a Target to match the releases in its Modules' statuses."""

from dataclasses import dataclass, field

from landscaper.api import names
from landscaper.api.kinds.installation import (
    BlueprintLocation,
    InlineBlueprint,
    Installation,
    InstallationSpec,
)
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import SourceFolder
from landscaper.api.meta.base import Json, Key
from landscaper.base.digests import digest
from landscaper.base.values import whole_as_int
from landscaper.engine.core.graph import topological_order
from landscaper.engine.core.landscape import View
from landscaper.engine.core.writes import Change, Create, Write
from landscaper.engine.inputs.snapshots import last_snapshot
from landscaper.engine.installation.restore import restore_by_owner
from landscaper.engine.module.parts import Part, parts_of, settings_of, wiring_of


@dataclass
class Installer:
    view: View
    target: Key
    modules: list[Module]
    installations: dict[str, Installation]
    writes: list[Write] = field(default_factory=list)
    installation_names: dict[str, str] = field(default_factory=dict)
    """The name of the Installation of each desired part, by part ID."""
    outdated: set[str] = field(default_factory=set)
    """The IDs of the parts whose Installation is missing or does not have the desired spec yet."""

    def run(self) -> None:
        """Computes the writes. Dependencies go first, so that no new consumer starts against an old one."""
        parts = {part.id: part for each in self.modules for part in parts_of(each.status.modules)}
        blocked: set[str] = set()
        for name in topological_order({name: part.needs for name, part in parts.items()}, "modules"):
            part = parts[name]
            existing = self.installations.get(part.id)
            self.installation_names[part.id] = existing.name if existing else self._free_name(part)
            self.writes += restore_by_owner(existing) if existing else []
            # Importing from a terminating Installation would block its deletion forever.
            if (existing and existing.deleting) or blocked.intersection(part.needs):
                blocked.add(part.id)
                self.outdated.add(part.id)
                continue
            fields = wiring_of(part, self.target.name, self._settings(part), parts, self.installation_names)
            if write := self._write(part, existing, fields | {"blueprint": self._blueprint(part)}):
                self.writes.append(write)
                self.outdated.add(part.id)

    def _write(self, part: Part, existing: Installation | None, fields: Json) -> Write | None:
        annotations = {
            names.MODULE_PART: part.id,
            names.MODULE_VERSION: part.release.version,
            names.MODULE_CATALOG: part.release.catalog,
            # If a new version drops an export, its importers stop using it one write later.
            names.ALLOW_BREAKING: "true",
        }
        if not existing:
            labels = {names.MODULE_TARGET: names.label_value(self.target.name)}
            metadata = {"labels": labels, "annotations": annotations, "finalizers": [names.FINALIZER]}
            key = Key(self.target.namespace, self.installation_names[part.id])
            return Create(Installation, key, {"spec": InstallationSpec(**fields).to_json()}, metadata)
        spec = existing.spec.replace(**fields).to_json()
        same = digest(whole_as_int(spec)) == digest(whole_as_int(existing.spec.to_json()))
        if (
            same
            and annotations.items() <= existing.metadata.annotations.items()
            and not existing.flag(names.DROPPED)
        ):
            return None
        return Change(existing, {"spec": spec}, annotations={**annotations, names.DROPPED: None})

    def _free_name(self, part: Part) -> str:
        plain = f"{part.id.replace('/', '-')}-{self.target.name}"
        taken = plain in self.installation_names.values() or self.view.get(
            Installation, Key(self.target.namespace, plain)
        )
        return (
            names.part_name(part.id, self.target.name) if taken or len(plain) > 63 or "." in plain else plain
        )

    def _settings(self, part: Part) -> Json:
        """Returns the values and imports that users have given the part.

        A module that has no Module of its own keeps only the settings that its blueprint requires.
        """
        if part.binding:
            return {}
        own = [each for each in self.modules if each.spec.name == part.id and each.status.modules]
        if granted := [each for each in own if not each.status.refusal]:
            return {name: value for each in granted for name, value in settings_of(each.spec).items()}
        existing = self.installations.get(part.id)
        present = settings_of(existing.spec) if existing else {}
        return {name: value for name, value in present.items() if own or name in part.release.required}

    def _blueprint(self, part: Part) -> BlueprintLocation:
        """Returns the part's folder in the catalog, or the last snapshot's files if it was withdrawn."""
        release, below = part.release, part.binding.path if part.binding else ""
        provider = self.installations.get(release.name) if release.withdrawn else None
        if provider and (snapshot := last_snapshot(self.view, provider)):
            files = snapshot.folder.subfolder(below).to_spec()
            return BlueprintLocation(inline=InlineBlueprint(filesystem=files))
        path = f"{release.name}/{release.version}/{below}".rstrip("/")
        return BlueprintLocation(source=SourceFolder(name=release.catalog, path=path))
