"""ControllerSettings: the object in which the controller publishes the options that change its decisions."""

from typing import ClassVar, Literal

from landscaper.api import names
from landscaper.api.kinds.installation import DeletionPolicy
from landscaper.api.meta.base import Duration, Key, Kind, Model, Resource

SignaturePolicy = Literal["DoNotEnforce", "Enforce", "Disabled"]

SETTINGS_KEY = Key("", "landscaper")


class ControllerSettingsSpec(Model):
    sealed_types: tuple[str, ...]
    """The item types whose deployers can read their config from a Secret."""
    plain_types: tuple[str, ...] = ()
    """The item types that get sensitive values in plain `spec.config`."""
    pickup_timeout: Duration
    """How long a job may wait for a deployer before it fails."""
    default_deletion_policy: DeletionPolicy
    """The policy of the objects that set no `deletionPolicy`."""
    signature_policy: SignaturePolicy
    """Whether signatures are verified where a spec asks for it, required of every root, or ignored."""


class ControllerSettings(Resource):
    """The controller's options, for commands such as `plan` and `wait`. Editing it does not change them."""

    kind = Kind(names.API_VERSION, "ControllerSettings", "controllersettings", namespaced=False)
    columns: ClassVar = {"Deletion": ".spec.defaultDeletionPolicy", "Signatures": ".spec.signaturePolicy"}

    spec: ControllerSettingsSpec
    """The options that the controller was last started with."""
