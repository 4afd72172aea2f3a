"""The facets: functions that pick the fields of an object on which a reconcile depends."""

from collections.abc import Callable, Hashable
from typing import Any

from landscaper.api import names
from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.managed_resources import DETAILS
from landscaper.api.kinds.module import Module
from landscaper.api.kinds.source import Source
from landscaper.api.kinds.targetsync import TargetSync
from landscaper.api.meta.base import Resource
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase


def spec_facet(resource: Resource) -> Hashable:
    """The facet that changes with an object's spec or deletion, but not with its status."""
    return resource.metadata.uid, resource.metadata.generation, resource.deleting


def controls_facet(installation: Installation) -> Hashable:
    """The facet with the fields of an Installation that its descendants obey."""
    status, run = installation.status, installation.status.run
    return (
        spec_facet(installation),
        tuple(sorted(installation.metadata.annotations.items())),
        run and (run.snapshot, run.pruning, run.number == status.interrupted),
        installation.deleting and (is_uninstalling(installation), status.forced, status.deletion_approved),
        may_run_hooks(installation),
    )


def inputs_facet(installation: Installation) -> Hashable:
    """The facet with the fields that an Installation's inputs follow from, and those of its last run."""
    metadata, status, run = installation.metadata, installation.status, installation.status.run
    return (
        spec_facet(installation),
        installation.parent,
        tuple(metadata.annotations.items()),
        (status.forced.tree, status.forced.own, status.rollback is None),
        run and (run.inputs, run.origin, run.blueprint, run.snapshot),
    )


def roster_facet(fleet: Fleet) -> Hashable:
    """The facet with the fields from which a Fleet's members follow."""
    return spec_facet(fleet), fleet.status.generated and fleet.status.generated.secret


def differ_in_details(old: DeployItem, new: DeployItem) -> bool:
    """Whether two versions of an item differ, but only in what is there for people, such as its pods."""
    before, after = old.status.provider_status, new.status.provider_status
    if not (before and after) or all(before.get(field) == after.get(field) for field in DETAILS):
        return False
    return (
        before | dict.fromkeys(DETAILS) == after | dict.fromkeys(DETAILS)
        and old.status.replace(provider_status=after) == new.status
        and old.metadata.replace(resource_version=new.metadata.resource_version) == new.metadata
    )


def is_observed(subject: Installation | Fleet | Module | DeployItem | Source | TargetSync) -> bool:
    """Whether the status reflects the current spec, and no operation annotation is waiting to be handled."""
    has_operation = names.OPERATION in subject.metadata.annotations
    return subject.status.observed_generation == subject.metadata.generation and not has_operation


def is_uninstalling(installation: Installation) -> bool:
    """Whether a deletion has finished waiting for approval, importers and hooks. Then children may go."""
    status = installation.status
    if status.phase != Phase.DELETE_FAILED:
        return status.phase == Phase.DELETING
    # A failure of its own, such as a refused write, may have come before the wait was over.
    own_failure = status.cause and status.cause.originates_in(installation)
    return not own_failure and status.reason != Reason.DELETE_HOOK_FAILED


def may_run_hooks(installation: Installation) -> bool:
    """Whether the Installation has hooks, and is either being deleted or in a run that has not succeeded."""
    run = installation.status.run
    return run is not None and run.has_hooks and (installation.deleting or not run.parts)


FACETS: dict[type[Resource], tuple[Callable[[Any], Hashable], ...]] = {
    Installation: (spec_facet, controls_facet, inputs_facet),
    Fleet: (spec_facet, roster_facet),
}
