"""Runs the resolver when a Target's Modules or catalogs change, and records the result in status."""

from dataclasses import dataclass, replace

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.module import Module, ModuleStatus, Refusal
from landscaper.api.kinds.source import Source, SourceStatus
from landscaper.api.meta.base import Key
from landscaper.api.meta.causes import Reason
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, OverLimit, shortened
from landscaper.engine.core.landscape import View
from landscaper.engine.core.requests import Compute, ReadSource
from landscaper.engine.core.writes import SetStatus, Write
from landscaper.engine.inputs.sources import missing_revision
from landscaper.engine.module.candidates import ModuleVersion
from landscaper.engine.module.catalog import DEFINITIONS
from landscaper.engine.module.parts import parts_of, settings_of
from landscaper.engine.module.resolver import ModuleRequest, Resolution, ResolverInput, resolve
from landscaper.formats.folders import Folder
from landscaper.formats.versions import parse_range

_WARNINGS_KEPT = 5


@dataclass
class VersionSelector:
    view: View
    target: Key
    modules: list[Module]
    """The Target's Modules, except for terminating ones and dry runs."""
    installations: dict[str, Installation]
    """The existing Installations, by part ID."""

    def status_writes(self) -> list[Write]:
        """Returns the writes that record a new resolution, or none if its inputs are unchanged."""
        fingerprint = self._fingerprint(self.modules)
        if all(each.status.resolved_from == fingerprint for each in self.modules):
            return []
        resolution, complete = self._resolution(self.modules, fingerprint)
        statuses = (_new_status(each, resolution, fingerprint * complete) for each in self.modules)
        return [
            SetStatus(module, status)
            for module, status in zip(self.modules, statuses, strict=True)
            if status != module.status
        ]

    def dry_run(self, dry_runs: list[Module], own: Module) -> ModuleStatus:
        """Returns the status of the dry run `own`, which lists every release that the Target would have.

        Each of `dry_runs` takes the place of the live Modules that ask for the same module.
        """
        replaced = {each.spec.name: each for each in self.modules}
        replacements = [
            each.replace(status=live.status.replace(resolved_generation=0))
            if (live := replaced.get(each.spec.name))
            else each
            for each in dry_runs
        ]
        tried = {each.spec.name for each in dry_runs}
        modules = [each for each in self.modules if each.spec.name not in tried] + replacements
        resolution, _ = self._resolution(modules, self._fingerprint(modules))
        status = _new_status(own, resolution, "")
        return status.replace(modules=tuple(resolution.releases.values()))

    def _sources(self, modules: list[Module]) -> dict[str, SourceStatus]:
        catalogs = {each.spec.catalog for each in modules}
        catalogs |= {release.catalog for each in modules for release in each.status.modules}
        sources = {name: self.view.get(Source, Key(self.target.namespace, name)) for name in sorted(catalogs)}
        return {name: source.status if source else SourceStatus() for name, source in sources.items()}

    def _fingerprint(self, modules: list[Module]) -> str:
        catalogs = {
            name: source.pin and (source.catalog or source.pin.revision)
            for name, source in self._sources(modules).items()
        }
        requests = [[each.name, each.spec.to_json(), each.metadata.generation] for each in modules]
        # When one version of an upgrade path succeeds, the next may become installable.
        succeeded = self._succeeded() if any(each.spec.upgrade_policy == "auto" for each in modules) else {}
        return digest([requests, catalogs, succeeded], 16)

    def _succeeded(self) -> dict[str, str]:
        found = {part: each.status.installed for part, each in self.installations.items() if "/" not in part}
        return {
            part: installed.version for part, installed in found.items() if installed and installed.version
        }

    def _resolution(self, modules: list[Module], fingerprint: str) -> tuple[Resolution, bool]:
        """Returns the resolution, and whether all catalogs could be read."""
        folders, problems = self._catalogs(modules)
        ranked = sorted(modules, key=lambda each: (each.spec.dry_run, not _is_accepted(each), each.name))
        requests = [_request_of(each, problems.get(each.spec.catalog)) for each in ranked]
        present = {
            part: each for part, each in self.installations.items() if "/" not in part and not each.deleting
        }
        resolver_input = ResolverInput(
            requests,
            folders,
            {part: _choice(part, each) for part, each in present.items()},
            self._succeeded(),
            {part: list(settings_of(each.spec)) for part, each in present.items()},
        )
        identity = digest([*self.target, fingerprint, list(folders)])
        try:
            return self.view.request(Compute(identity, resolve, resolver_input)), not problems
        except OverLimit:
            cause = "resolving takes too long; narrow the ranges"
        except BadInput as error:
            cause = str(error)
        recorded = {release.name: release for each in ranked for release in each.status.modules}
        changed = [each.name for each in modules if not _is_accepted(each)]
        refusals = dict.fromkeys(changed, Refusal(reason=Reason.CONFLICT, message=cause))
        return Resolution(recorded, refusals, {}), not problems

    def _catalogs(self, modules: list[Module]) -> tuple[dict[str, Folder], dict[str, Refusal]]:
        folders, problems, namespace = {}, {}, self.target.namespace
        for name, source in self._sources(modules).items():
            if not (pin := source.pin):
                cause = missing_revision(self.view, namespace, name)
                problems[name] = Refusal(reason=cause.reason, message=str(cause))
                continue
            try:
                folders[name] = self.view.request(
                    ReadSource(namespace, pin, "", self.target, DEFINITIONS, optional=True)
                )
            except BadInput as error:
                problems[name] = Refusal(
                    reason=Reason.WAITING_FOR_SOURCE, message=f'Source "{name}": {error}'
                )
        return folders, problems


def _is_accepted(module: Module) -> bool:
    return not module.status.refusal and module.status.resolved_generation == module.metadata.generation


def _choice(part: str, installation: Installation) -> ModuleVersion:
    annotations = installation.metadata.annotations
    return ModuleVersion(
        part, annotations.get(names.MODULE_VERSION, "0"), annotations.get(names.MODULE_CATALOG, "")
    )


def _request_of(module: Module, refusal: Refusal | None) -> ModuleRequest:
    spec = module.spec
    request = ModuleRequest(
        module.name,
        spec.name,
        spec.catalog,
        spec.version.strip() or "*",
        {name: digest(repr(given)) for name, given in settings_of(spec).items()},
        upgrades=spec.upgrade_token != module.status.upgrade_token,
        follows_catalog=spec.upgrade_policy == "auto",
        recorded=module.status.modules,
        refusal=refusal,
        namespace=module.key.namespace,
        target=spec.target,
    )
    try:
        parse_range(request.version)
    except BadInput as error:
        return replace(request, refusal=Refusal(reason=Reason.INVALID_INPUT, message=str(error)))
    return request


def _new_status(module: Module, resolution: Resolution, fingerprint: str) -> ModuleStatus:
    before, refusal, name = module.status, resolution.refusals.get(module.name), module.spec.name
    has_any = name in resolution.releases and (before.modules or not refusal)
    releases = resolution.needed_for(name) if has_any else ()
    kept = {part.id for part in parts_of(releases)}
    dropped = {*before.dropped, *(part.id for part in parts_of(before.modules))} - kept
    warnings = [warning for each in releases for warning in resolution.warnings.get(each.name, ())]
    return before.replace(
        version=resolution.releases[name].version if releases else "",
        modules=releases,
        dropped=tuple(sorted(dropped)),
        refusal=refusal and refusal.replace(message=shortened(refusal.message, 2000)),
        warnings=tuple(shortened(each, 300) for each in warnings[:_WARNINGS_KEPT]),
        resolved_from=fingerprint,
        resolved_generation=module.metadata.generation,
    )
