"""The kinds that Gardener Landscaper's Go deployers expect to exist. Our controllers do not use them."""

from datetime import datetime

from pydantic import Field

from landscaper.api.meta.base import Json, Model, Resource, our_kind


class SyncObjectSpec(Model):
    pod_name: str
    """The pod that holds the lock."""
    kind: str = ""
    """The kind of the locked object."""
    name: str
    """The name of the locked object."""
    prefix: str
    """The controller that takes the lock."""
    last_update_time: datetime
    """When the lock last changed."""


class SyncObject(Resource):
    """A lock between replicas of a Go deployer."""

    kind = our_kind("SyncObject", "syncobjects")
    short_names = ("so",)

    spec: SyncObjectSpec
    """The locked object and the holder of the lock."""
    status: Json = Field(default_factory=dict)
    """This field is not used."""


class CriticalProblem(Model):
    pod_name: str = ""
    """The pod in which the problem occurred."""
    creation_time: datetime | None = None
    """When the problem occurred."""
    description: str = ""
    """A description of the problem."""


class CriticalProblemsSpec(Model):
    critical_problem: tuple[CriticalProblem, ...] = ()
    """The most recent problems."""


class CriticalProblems(Resource):
    """Crashes that Go deployers have recorded."""

    kind = our_kind("CriticalProblems", "criticalproblems")
    short_names = ("cps",)

    spec: CriticalProblemsSpec
    """The recorded problems."""
    status: Json = Field(default_factory=dict)
    """This field is not used."""
