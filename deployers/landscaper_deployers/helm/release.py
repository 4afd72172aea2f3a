"""The rendered objects of a chart and the progress of its hooks, which are stored with the inventory."""

from typing import ClassVar

from landscaper_deployers.common.argo_marks import annotation, number_in
from landscaper_deployers.common.hooks import HookSet
from landscaper_deployers.helm.manifests import HOOK, Object, phases_of


class Release(HookSet):
    """One revision of a release. A new field needs a default that is right for what is already stored."""

    note: ClassVar[str] = "release"

    name: str = ""
    """It is empty in what Landscaper 0.2.0 and earlier have stored."""
    upgrade: bool
    last_revision: int = 0
    """The highest revision that a failed upgrade or a rollback has used since."""
    installed: bool = False
    """Whether this or an earlier revision has succeeded."""
    pending: bool = False
    """Whether this revision has yet to succeed."""
    previous: "Release | None" = None
    """While this revision is pending, the last one that has succeeded."""
    has_objects: bool = True
    """Whether `objects` is filled in. In `previous` it is only for `atomic`, as it doubles the state."""
    may_hold_secrets: bool = True
    """Whether the chart may have put a password of its own, or one from the cluster, into its objects."""
    rolling_back: bool = False
    uninstalling: bool = False

    @property
    def step(self) -> str:
        """The word in the names of this revision's hook phases."""
        return "rollback" if self.rolling_back else "upgrade" if self.upgrade else "install"

    @property
    def next_revision(self) -> int:
        return max(self.revision, self.last_revision) + 1

    def hooks_of(self, phase: str) -> list[Object]:
        """The sort is stable, so hooks of one weight and name stay in Helm's order of kinds."""
        hooks = (obj for obj in self.objects if phase in phases_of(obj))
        return sorted(
            hooks, key=lambda hook: (number_in(hook, f"{HOOK}-weight") or 0, hook["metadata"]["name"])
        )

    def policies_of(self, hook: Object) -> set[str]:
        return set(annotation(hook, f"{HOOK}-delete-policy") or ["before-hook-creation"])
