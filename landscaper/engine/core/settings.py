"""What the caller of the engine chooses: the controller by its flags, and a simulation to skip waits."""

from dataclasses import dataclass
from datetime import timedelta

from landscaper.api import names
from landscaper.api.kinds.controller_settings import SignaturePolicy
from landscaper.api.kinds.installation import DeletionPolicy


@dataclass(frozen=True)
class Settings:
    """What a flag of the controller sets must be a field of ControllerSettingsSpec too."""

    sealed_types: tuple[str, ...] = names.BUILT_IN_TYPES
    """The item types whose deployers can read their config from a Secret, even if no schema says so."""
    pickup_timeout: timedelta = timedelta(minutes=5)
    """How long a job may wait for a deployer before it fails."""
    dry_run: bool = False
    """If true, nothing waits for a person or at a wave's gate, and no rollback hides a failure."""
    waits_for_other_roots: bool = True
    """Whether pruning and uninstalling wait for the roots that may take objects over."""
    default_deletion_policy: DeletionPolicy = "approve"
    """The policy of the objects that set no `deletionPolicy`."""
    signature_policy: SignaturePolicy = "DoNotEnforce"
    """Whether signatures are verified where a spec asks for it, required of every root, or ignored."""
    plain_types: tuple[str, ...] = ()
    """The item types that get sensitive values in plain `spec.config`."""

    @property
    def verifies_signatures(self) -> bool:
        return self.signature_policy != "Disabled"
