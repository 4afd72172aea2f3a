"""Deletes the exports and Secrets of an Installation that are no longer in use."""

from collections.abc import Iterator

from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem, DeployItemSpec
from landscaper.api.kinds.installation import Installation
from landscaper.engine.core.landscape import View
from landscaper.engine.core.writes import Write, finalize_and_delete
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.template_state import state_key
from landscaper.engine.inputs.upgrades import installed_of
from landscaper.engine.installation import publication
from landscaper.engine.installation.parts.items import config_secret_name


def clean_up(view: View, installation: Installation, snapshot: Snapshot) -> Iterator[Write]:
    status = installation.status
    if (run := status.run) and run.parts:
        yield from publication.delete_stale_exports(view, installation, run)
    runs = run, installed_of(view, installation), status.rollback, *status.history
    kept = {each.snapshot for each in runs if each} | {state_key(installation).name}
    unused = [each for each in view.find(Secret, "made for", *installation.key) if each.name not in kept]
    # Most often nothing is left by now, and the parts need not be read.
    if unused:
        kept = set(_planned_secrets(installation, snapshot))
        unused = [each for each in unused if each.name not in kept]
    if unused:
        kept = set(_secrets_in_use(view, installation))
        yield from (write for each in unused if each.name not in kept for write in finalize_and_delete(each))


def _planned_secrets(installation: Installation, snapshot: Snapshot) -> Iterator[str]:
    for item in snapshot.items_and_hooks:
        if item.sealed:
            yield config_secret_name(installation.name, item)
        yield from _secrets_of(item.spec)


def _secrets_in_use(view: View, installation: Installation) -> Iterator[str]:
    for item in view.owned(DeployItem, installation):
        yield from _secrets_of(item.spec)
    references = [
        *(child.spec.snapshot_ref for child in view.owned(Installation, installation)),
        *map(publication.secret_of, publication.published(view, installation)),
    ]
    yield from (each.name for each in references if each)


def _secrets_of(spec: DeployItemSpec) -> list[str]:
    return [each.name for each in (spec.config_ref, spec.source and spec.source.secret_ref) if each]
