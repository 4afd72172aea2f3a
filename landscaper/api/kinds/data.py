"""The kinds that Installations read: DataObject, Target and Context."""

from typing import Any

from pydantic import Field

from landscaper.api import names
from landscaper.api.meta.base import Json, KeyReference, Model, Name, Resource, label_column, our_kind

_EXPORT_COLUMNS = {"Context": label_column(names.DATA_CONTEXT), "Key": label_column(names.DATA_KEY)}


class DataObject(Resource):
    """A value that Installations import. People write some; others are exports."""

    kind = our_kind("DataObject", "dataobjects")
    short_names = ("dobj", "do")
    columns = _EXPORT_COLUMNS

    data: Any = None
    """Any JSON value."""
    secret_ref: KeyReference | None = None
    """In place of `data`: a Secret that holds the value, which makes it sensitive."""


class TargetSpec(Model):
    type: Name
    """What this Target is, such as landscaper.gardener.cloud/kubernetes-cluster."""
    config: Any = None
    """How to reach it. For a cluster: `kubeconfig`, `selfConfig` or `oidcConfig`."""
    secret_ref: KeyReference | None = None
    """In place of `config`: a Secret that holds it."""


class Target(Resource):
    """A place to deploy to, with the credentials for it."""

    kind = our_kind("Target", "targets")
    short_names = ("tgt", "tg")
    columns = {"Type": ".spec.type"} | _EXPORT_COLUMNS

    spec: TargetSpec
    """The type and content."""


class SignatureKeyReference(KeyReference):
    namespace: str = ""
    """The namespace of the Secret."""


class VerificationSignature(Model):
    public_key_secret_reference: SignatureKeyReference | None = None
    """A Secret with the public key."""
    ca_certificate_secret_reference: SignatureKeyReference | None = None
    """A Secret with the CA certificate."""


class OptionalReference(Model):
    name: str = ""
    """The name of an object in the same namespace."""


class Context(Resource):
    """Settings that Installations share: where components come from, and the credentials for that."""

    kind = our_kind("Context", "contexts")
    short_names = ("ctx",)

    repository_context: Any = None
    """The component repository for Installations that name none."""
    registry_pull_secrets: tuple[OptionalReference, ...] = ()
    """Secrets of type kubernetes.io/dockerconfigjson."""
    ocm_config: OptionalReference | None = None
    """A ConfigMap with an OCM configuration under the key `.ocmconfig`."""
    configurations: Json = Field(default_factory=dict)
    """Settings for deployers, such as `helmChartRepoCredentials`."""
    component_version_overwrites: str = ""
    """The name of a ComponentVersionOverwrites object."""
    verification_signatures: dict[str, VerificationSignature] = Field(default_factory=dict)
    """Keys for signature verification, which is not supported."""


class ComponentPattern(Model):
    component_name: str = ""
    """A component's name."""
    version: str = ""
    """Its version."""
    repository_context: Any = None
    """Its repository."""


class Overwrite(Model):
    source: ComponentPattern
    """Matches the references that have all the fields given here."""
    substitution: ComponentPattern
    """Replaces the fields given here, unless an earlier entry has replaced one of them."""


class ComponentVersionOverwrites(Resource):
    """Replaces references to component versions, for the Contexts that name it."""

    kind = our_kind("ComponentVersionOverwrites", "componentversionoverwrites")
    short_names = ("compveroverwrite", "cvo")

    overwrites: tuple[Overwrite, ...] = ()
    """In order."""
