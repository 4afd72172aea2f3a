"""Defines the base class of deployers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic

from landscaper import __version__
from landscaper.apply.drift.trouble import Problem
from landscaper.jobs.job import C, Job
from landscaper.jobs.preview import Preview, PreviewJob
from landscaper.sdk.monitor_job import MonitorJob

Exports = dict[str, Any]


class Deployer(ABC, Generic[C]):
    """The base class of deployers. Its type argument is the pydantic model of an item's `config`.

    Each method may run again after a crash or an error, so it must be safe to repeat. BadInput fails the job
    at once. Any other exception is retried until the item's timeout. After that timeout or a NotYet, a new
    job follows later, unless this one has called `job.forbid_retry`.
    """

    type: ClassVar[str]
    version: ClassVar[str] = __version__
    defers_pickup: ClassVar[bool] = False
    """Set this if most jobs end within five seconds. They then need one status write in place of three."""
    source_fields: ClassVar[tuple[str, ...]] = ()
    """The fields of `config` that only say what to fetch. `preview_without_secrets` gets them as they are."""

    @abstractmethod
    async def apply(self, job: Job[C]) -> Exports | None:
        """Makes the target match the configuration, and returns once it is ready."""

    @abstractmethod
    async def delete(self, job: Job[C]) -> None:
        """Removes what `apply` made, and returns once it is gone."""

    async def prune(self, job: Job[C]) -> None:
        """Removes the objects that `apply` left in place because `job.defer_prune()` returned True."""

    async def abort(self, job: Job[C]) -> None:
        """Stops work that goes on outside this process, after a job has timed out or been interrupted.

        It is not called on a shutdown, since the next process goes on with the job. It may take two minutes.
        """

    async def roll_back(self, job: Job[C]) -> str | None:
        """Undoes an `apply` that has failed or timed out, but not one that was interrupted.

        It gets the item's timeout anew. The job fails either way, and the returned text joins its message.
        """
        return None

    async def monitor(self, job: MonitorJob[C]) -> bool | None:
        """Checks for drift between jobs. It is called after a job has succeeded, and after a restart.

        `job.is_due` and `Cluster.check_drift` have it called again later, and returning True does so at once.
        It may also loop until it is cancelled.
        """
        return False

    async def health(self, job: MonitorJob[C]) -> Iterable[Problem] | None:
        """Returns what is wrong now, which is nothing for a healthy item. None means that it has no health.

        It is called after a job, after a restart and every 30 seconds. With `Cluster.problems`, watches take
        the place of that interval. A problem that lasts makes the item Degraded, and an error Unknown.
        """
        return None

    async def preview(self, job: PreviewJob[C]) -> Preview | None:
        """Returns what `apply` would do, and changes nothing. None means that there is no preview."""
        return None

    async def preview_without_secrets(self, job: PreviewJob[C]) -> Iterable[Any]:
        """Returns what the item would deploy, in the form of `Change.after`. It must read no secret itself.

        The job's configuration and files have placeholders for all secrets. A plan that involves secrets may
        show the words that come out here: those of an object at their paths, and those of a text anywhere.
        """
        return ()

    async def preview_delete(self, job: PreviewJob[C]) -> Preview | None:
        """Returns what `delete` would do, and changes nothing. None means that there is no preview."""
        return None
