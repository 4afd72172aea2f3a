"""Runs one replica of the web view for a team."""

from dataclasses import dataclass

from landscaper.base.tasks import until_first
from landscaper.kube.client import Client
from landscaper.runtime.service import READY
from landscaper.sources.access import AccessPolicy
from landscaper.web import guard
from landscaper.web.reads import Shared
from landscaper.web.site import Site, listening
from landscaper.web.team.people import ClaimRules
from landscaper.web.team.provider import Provider
from landscaper.web.team.sessions import Sessions
from landscaper.web.team.sign_in import SignIn
from landscaper.web.team.viewers import Viewers
from landscaper.web.watched import Watched


@dataclass(frozen=True)
class TeamOptions:
    address: tuple[str | None, int]
    url: str
    """The origin, as a browser writes it."""
    provider: Provider
    rules: ClaimRules
    session_namespace: str
    access_policy: AccessPolicy


async def serve(client: Client, options: TeamOptions) -> None:
    watched = Watched(client, "")
    shared = Shared(watched, options.access_policy)
    sessions = Sessions(
        client, options.session_namespace, options.provider, shared.tasks, watched.changes.notify
    )
    viewers = Viewers(shared)
    sign_in = SignIn(options.url, options.provider, options.rules, sessions, viewers)
    runner = Site(watched, sign_in.identify).runner(guard.behind(options.url), *sign_in.routes())

    async def listen() -> None:
        await sessions.informer.synced.wait()
        await viewers.informer.synced.wait()
        async with listening(runner, *options.address, "--address"):
            async for _ in watched.changes:
                if watched.cache and not READY.is_set():
                    watched.rows.groups()
                    READY.set()

    try:
        await until_first(watched.run(), sessions.run(), viewers.informer.run(), listen())
    finally:
        await shared.tasks.close()
