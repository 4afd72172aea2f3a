"""Builds Flux's objects, and runs the import."""

from landscaper.formats import yaml
from tests.builders import as_file
from tests.tenant import landscaper

OWN = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
_GROUPS = {
    "Kustomization": "kustomize.toolkit",
    "HelmRelease": "helm.toolkit",
    "ArtifactGenerator": "source.extensions",
}


def flux(kind, name, **spec):
    """The name may be NAMESPACE/NAME."""
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    api_version = f"{_GROUPS.get(kind, 'source.toolkit')}.fluxcd.io/{'v2' if kind == 'HelmRelease' else 'v1'}"
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def text(*objects):
    return as_file(*objects).decode()


async def imported(*arguments, fetch=False):
    """Returns the run, and the specs of the Installations by name. Only `fetch` lets it reach a remote."""
    ran = await landscaper("import", "flux", *arguments, *["--offline"] * (not fetch))
    assert ran.status == 0, ran.err
    return ran, specs_of(ran, "Installation")


def specs_of(ran, kind):
    objects = [each.value for each in yaml.documents(ran.out)]
    return {obj["metadata"]["name"]: obj["spec"] for obj in objects if obj["kind"] == kind}


def config_of(spec):
    return spec["values"]["item"]["config"]
