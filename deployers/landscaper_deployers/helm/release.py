"""The rendered objects of a chart and the progress of its hooks, which are stored with the inventory."""

from typing import Any, Self

from landscaper.api.meta.base import Model
from landscaper.sdk import Cluster


class Release(Model):
    """One revision of a release. A new field needs a default that is right for what is already stored."""

    inputs: str
    """The digest of the chart and the configuration that it was rendered from."""
    name: str = ""
    """It is empty in what Landscaper 0.2.0 and earlier have stored."""
    namespace: str
    upgrade: bool
    revision: int = 1
    """The `.Release.Revision` that the objects were rendered with."""
    last_revision: int = 0
    """The highest revision that a failed upgrade or a rollback has used since."""
    objects: tuple[dict[str, Any], ...]
    """The rendered objects, including the hooks."""
    finished_hooks: tuple[str, ...] = ()
    installed: bool = False
    """Whether this or an earlier revision has succeeded."""
    pending: bool = False
    """Whether this revision has yet to succeed."""
    previous: "Release | None" = None
    """While this revision is pending, the last one that has succeeded."""
    has_objects: bool = True
    """Whether `objects` is filled in. In `previous` it is only for `atomic`, as it doubles the state."""
    rolling_back: bool = False
    uninstalling: bool = False

    @classmethod
    def stored_in(cls, cluster: Cluster) -> Self | None:
        stored = cluster.notes.get("release")
        return cls.model_validate(stored) if stored else None

    @property
    def step(self) -> str:
        """The word in the names of this revision's hook phases."""
        return "rollback" if self.rolling_back else "upgrade" if self.upgrade else "install"

    @property
    def next_revision(self) -> int:
        return max(self.revision, self.last_revision) + 1

    def note_in(self, cluster: Cluster) -> None:
        """Has the cluster's next save store this revision."""
        cluster.notes["release"] = self.to_json()

    async def store(self, cluster: Cluster, **changes: Any) -> Self:
        changed = self.replace(**changes)
        changed.note_in(cluster)
        await cluster.save()
        return changed
