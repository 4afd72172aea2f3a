"""`landscaper bootstrap` makes the Source and the root that keep a cluster equal to a folder in git."""

from collections.abc import Iterator

import click

from landscaper.api import names
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.source import Source
from landscaper.api.meta.base import Json, Key
from landscaper.api.meta.status import Phase
from landscaper.cli import options
from landscaper.cli.cluster.apply import apply_files
from landscaper.cli.cluster.observed import wait_until_observed
from landscaper.cli.cluster.session import connected
from landscaper.cli.cluster.wait import follow
from landscaper.cli.files.objects import Loaded
from landscaper.formats.errors import BadInput
from landscaper.formats.folders import inner_path
from landscaper.kube.client import Client
from landscaper.sources.blueprint_folders import folder_at, packed_folder

_NAME = names.BOOTSTRAP_NAME
_ACCOUNT = "landscaper-bootstrap"


@click.command()
@click.option("--url", required=True, metavar="URL", help="The git repository.")
@click.option("--path", required=True, metavar="DIR", help="Its folder with the objects, or a kustomization.")
@click.option("--ref", metavar="REF", help="A branch, tag or commit; by default the repository's HEAD.")
@click.option("--interval", default="1m", show_default=True, metavar="DURATION", help="How often to poll.")
@click.option("--secret", metavar="NAME", help="A Secret with the credentials for the repository.")
@click.option("--decryption-secret", "decryption", metavar="NAME", help="A Secret with the keys for SOPS.")
@click.option("--verify-secret", "verify", metavar="NAME", help="A Secret with the keys that sign commits.")
@click.option("--webhook-secret", "webhook", metavar="NAME", help="A Secret with the token of the webhook.")
@click.option(
    "--target",
    metavar="NAME",
    help="Apply the folder with this Target, in place of a new service account that is cluster-admin.",
)
@options.waiting(default=True)
@connected
async def command(
    client: Client,
    url: str,
    path: str,
    ref: str | None,
    interval: str,
    secret: str | None,
    target: str | None,
    wait: bool,
    timeout: float,
    **secrets: str | None,
) -> None:
    """Keeps the cluster's Installations equal to a folder in git. From then on, a commit is the only step.

    It waits until the folder is applied, not until its roots succeed. Run it again with all of its options to
    change any of them.
    """
    namespace = client.connection.namespace
    spec: Json = {"git": {"url": url} | ({"ref": ref} if ref else {}), "interval": interval}
    spec |= {"secretRef": {"name": secret}} if secret else {}
    spec |= {field: {"secretRef": {"name": name}} for field, name in secrets.items() if name}
    await apply_files(client, [Loaded(_ours(Source.kind.name, spec), "bootstrap")])
    (source,) = map(Source.model_validate, await wait_until_observed(client, Source, [Key(namespace, _NAME)]))
    if source.status.phase == Phase.FAILED:
        raise BadInput(f'Source "{_NAME}": {source.status.message}')
    objects = [
        *(() if target else _admin_target(namespace)),
        _root(namespace, inner_path(path), target or _NAME),
    ]
    await apply_files(client, [Loaded(each, "bootstrap") for each in objects])
    if source.status.webhook_path:
        click.echo(f"The path for webhooks is {source.status.webhook_path}")
    if wait:
        await follow(
            client, namespace, [(Installation, Key(namespace, _NAME))], timeout, through_bootstrap=False
        )


def _ours(kind: str, spec: Json, **metadata: object) -> Json:
    return {
        "apiVersion": names.API_VERSION,
        "kind": kind,
        "metadata": {"name": _NAME} | metadata,
        "spec": spec,
    }


def _root(namespace: str, path: str, target: str) -> Json:
    labels = {names.BOOTSTRAP: "true"}
    item = {
        "type": names.qualified_type("kubernetes-manifest"),
        "labels": labels,
        "source": {"name": _NAME, "path": path},
        # Each root reports for itself, and one that has failed or waits for approval holds up no commit.
        "config": {"namespace": namespace, "readinessChecks": {"disableDefault": True}},
    }
    spec = {
        "blueprint": {"inline": {"filesystem": packed_folder(folder_at("builtin:item")).to_inline()}},
        "imports": {"targets": [{"name": "cluster", "target": target}]},
        "values": {"item": item},
        "automaticReconcile": {"failedReconcile": {"interval": "1m"}},
        # Ending the sync must not uninstall the landscape.
        "deletionPolicy": "orphan",
    }
    return _ours(Installation.kind.name, spec, labels=labels)


def _admin_target(namespace: str) -> Iterator[Json]:
    rbac = "rbac.authorization.k8s.io"
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": _ACCOUNT}}
    yield {
        "apiVersion": f"{rbac}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"{_ACCOUNT}-{namespace}"},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": _ACCOUNT, "namespace": namespace}],
    }
    config = {"selfConfig": {"serviceAccount": {"name": _ACCOUNT}}}
    yield _ours("Target", {"type": names.KUBERNETES_CLUSTER, "config": config})
