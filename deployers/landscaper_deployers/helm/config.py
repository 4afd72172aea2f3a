"""The configuration of a Helm item, with Gardener Landscaper's field names."""

from typing import Any, Self

from pydantic import Field

from landscaper.sdk import ApplyOptions, Config, Export

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


class RemoteArchive(Config):
    url: str
    """The URL of the packaged chart."""


class Archive(Config):
    raw: str = ""
    """The packaged chart, in base64."""
    remote: RemoteArchive | None = None
    """Downloads the packaged chart, in place of `raw`."""


class ChartRepository(Config):
    helm_chart_repo_url: str
    """The URL of the repository, under which its index.yaml is found, or an oci:// address."""
    helm_chart_name: str
    """The chart's name."""
    helm_chart_version: str = ""
    """A version or a range; by default the latest."""


class Chart(Config):
    ref: str = ""
    """A chart in an OCI registry, such as registry.example.com/charts/app:1.0.0. A digest or a version range
    can take the place of the tag."""
    helm_chart_repo: ChartRepository | None = None
    """A chart in a chart repository."""
    archive: Archive | None = None
    """A packaged chart."""
    plain_http: bool = False
    """Allows HTTP without TLS to a host other than loopback, for the chart and its dependencies."""
    resource_ref: str = ""
    """A resource of a component version, as getResourceKey names it."""
    from_resource: Any = None
    """A resource that the deployer looks up itself: `resourceName`, and the component version as `ref` or
    `inline`, as in an Installation's `componentDescriptor`."""

    @property
    def is_packaged(self) -> bool:
        """Whether the chart comes as an archive. Only the item's `source` is a folder."""
        return bool(
            self.ref or self.helm_chart_repo or self.archive or self.resource_ref or self.from_resource
        )


class StepOptions(Config):
    atomic: bool = False
    """Uninstalls a failed install, or rolls a failed upgrade back. It implies `wait`."""
    force: bool = False
    """Deletes an object and creates it again when an immutable field changes, as `recreate` does."""
    wait: bool = False
    """Starts the post hooks only once the chart's objects are ready."""
    skip_schema_validation: bool = False
    """Does not check the values against the chart's values.schema.json."""
    take_ownership: bool = False
    """Has no effect: existing objects are adopted either way."""
    timeout: Any = None
    """Has no effect: the item's `timeout` holds."""


class DeploymentOptions(Config):
    install: StepOptions | None = None
    """Options for an install."""
    upgrade: StepOptions | None = None
    """Options for an upgrade."""
    uninstall: dict[str, Any] | None = None
    """Has no effect: an uninstall always waits until the objects are gone."""


class HelmConfig(ApplyOptions):
    chart: Chart = Chart()
    """Where the chart comes from. Give exactly one way, or none if the chart is the item's `source`."""
    name: str = Field(pattern=rf"^{_DNS_LABEL}(\.{_DNS_LABEL})*$", max_length=53)
    """The release's name."""
    namespace: str = Field("default", pattern=f"^{_DNS_LABEL}$", max_length=63)
    """The release's namespace."""
    create_namespace: bool = False
    """Creates the namespace if it is missing. It is never deleted."""
    values: dict[str, Any] = Field(default_factory=dict)
    """The chart's values."""
    exports_from_manifests: tuple[Export, ...] = ()
    """The same as `exports.exports`. In both, an export without `fromResource` reads the chart's
    `.Values`."""
    helm_deployment: bool = True
    """Has no effect: the chart is rendered either way. Gardener Landscaper's files have it."""
    helm_deployment_config: DeploymentOptions = DeploymentOptions()
    """Gardener Landscaper's names for the flags of `helm install` and `helm upgrade`."""

    def options_for(self, upgrade: bool) -> StepOptions:
        given = self.helm_deployment_config
        return (given.upgrade if upgrade else given.install) or StepOptions()

    @property
    def all_exports(self) -> tuple[Export, ...]:
        return *self.exports.exports, *self.exports_from_manifests

    @property
    def for_objects(self) -> Self:
        """This configuration with the exports that `Cluster` reads: those from objects."""
        from_objects = tuple(each for each in self.all_exports if each.from_resource)
        return self.model_copy(update={"exports": self.exports.model_copy(update={"exports": from_objects})})
