"""`landscaper ui-server` serves the web view to a team, with sign-in."""

from pathlib import Path

import click
from yarl import URL

from landscaper.base.errors import BadInput
from landscaper.cli import options
from landscaper.cli.service import allowed_hosts_option, process_options
from landscaper.cli.session import connected
from landscaper.formats.hosts import HostPolicy, is_loopback
from landscaper.kube.client import Client
from landscaper.runtime.crds import NOT_INSTALLED, unserved_kinds
from landscaper.runtime.service import host_and_port, run_process
from landscaper.sources.access import AccessPolicy
from landscaper.web.team.people import ClaimRules
from landscaper.web.team.provider import Provider
from landscaper.web.team.server import TeamOptions, serve
from landscaper.web.team.sign_in import CALLBACK


@click.command()
@click.option("--address", default=":8000", show_default=True, metavar="HOST:PORT", help="Where to listen.")
@click.option("--url", required=True, metavar="URL", help="The address that people open, without a path.")
@click.option(
    "--oidc-issuer", required=True, metavar="URL", help="The provider, exactly as its tokens name it."
)
@click.option("--oidc-client-id", required=True, metavar="ID", help="The view's client at the provider.")
@click.option(
    "--oidc-secret-dir",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Holds the file clientSecret, and ca.crt if the provider needs one.",
)
@click.option("--oidc-username-claim", default="email", show_default=True, help="The claim that is the user.")
@click.option(
    "--oidc-username-prefix", default="", help="By default ISSUER# unless the claim is email; - is none."
)
@click.option("--oidc-groups-claim", default="groups", show_default=True, help="The claim that lists groups.")
@click.option("--oidc-groups-prefix", default="", help="Is put before each group.")
@click.option("--oidc-scopes", metavar="SCOPE,...", default="", help="Ask for these, and not the usual ones.")
@click.option("--groups", metavar="NAME,...", default="", help="Pass on only these groups; by default all.")
@click.option("--session-namespace", metavar="NAME", help="Where to keep sessions; by default --namespace.")
@allowed_hosts_option
@process_options
@connected
async def ui_server_command(
    client: Client,
    address: str,
    url: str,
    oidc_issuer: str,
    oidc_client_id: str,
    oidc_secret_dir: Path,
    oidc_username_claim: str,
    oidc_username_prefix: str,
    oidc_groups_claim: str,
    oidc_groups_prefix: str,
    oidc_scopes: str,
    groups: str,
    session_namespace: str | None,
    allowed_hosts: str,
    metrics_address: str | None,
    log_level: str,
) -> None:
    """Serves the web view to people who sign in by OpenID Connect, with their rights; all replicas serve.

    It speaks plain HTTP, for an Ingress that ends TLS.
    """
    public = _secure_url(url, "--url")
    if public.path != "/":
        raise BadInput(f"--url must have no path, as in {public.origin()}")
    _secure_url(oidc_issuer, "--oidc-issuer")
    origin, scopes = str(public.origin()), options.comma_separated(oidc_scopes)
    claims = oidc_username_claim, oidc_username_prefix, oidc_groups_claim, oidc_groups_prefix
    chosen = TeamOptions(
        host_and_port(address, "--address"),
        origin,
        Provider(oidc_issuer, oidc_client_id, oidc_secret_dir, origin + CALLBACK, scopes),
        ClaimRules(*claims, options.comma_separated(groups)),
        session_namespace or client.connection.namespace,
        AccessPolicy(HostPolicy(options.comma_separated(allowed_hosts))),
    )
    if await unserved_kinds(client):
        raise BadInput(NOT_INSTALLED)
    await run_process(metrics_address, log_level, serve(client, chosen))


def _secure_url(text: str, flag: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if not url.host or url.user or url.query_string or url.fragment:
        raise BadInput(f'{flag} must look like https://name.example.com, not "{text}"')
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host)):
        raise BadInput(f"{flag} must start with https://, unless it is on loopback")
    return url
