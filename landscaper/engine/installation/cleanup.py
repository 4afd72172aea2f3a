"""Deletes the exports and Secrets of an Installation that are no longer in use."""

from collections.abc import Iterator

from landscaper.api import names
from landscaper.api.builtin import Secret
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.installation import Installation
from landscaper.engine.core.landscape import View
from landscaper.engine.core.writes import Write, finalize_and_delete
from landscaper.engine.inputs.snapshots import Snapshot
from landscaper.engine.inputs.template_state import state_key
from landscaper.engine.inputs.upgrades import installed_of
from landscaper.engine.installation import publication
from landscaper.engine.installation.parts.items import config_secret_name


def clean_up(view: View, installation: Installation, snapshot: Snapshot) -> Iterator[Write]:
    if (run := installation.status.run) and run.parts:
        yield from publication.delete_stale_exports(view, installation, run)
    needed = set(_needed_secrets(view, installation, snapshot))
    for secret in view.owned(Secret, installation):
        if secret.name not in needed and names.ITEM not in secret.metadata.labels:
            yield from finalize_and_delete(secret)


def _needed_secrets(view: View, installation: Installation, snapshot: Snapshot) -> Iterator[str]:
    status = installation.status
    runs = status.run, installed_of(view, installation), status.rollback, *status.history
    yield from (each.snapshot for each in runs if each)
    yield state_key(installation).name
    yield from (
        config_secret_name(installation.name, item) for item in snapshot.items_and_hooks if item.sealed
    )
    specs = [item.spec for item in snapshot.items_and_hooks] + [
        item.spec for item in view.owned(DeployItem, installation)
    ]
    references = [
        *(child.spec.snapshot_ref for child in view.owned(Installation, installation)),
        *(spec.config_ref for spec in specs),
        *(spec.source.secret_ref for spec in specs if spec.source),
        *map(publication.secret_of, publication.published(view, installation)),
    ]
    yield from (each.name for each in references if each)
