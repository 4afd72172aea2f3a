"""A real OpenID provider on loopback: Gitea, whose organizations are the groups."""

from dataclasses import dataclass

import pytest

from tests.remotes import PASSWORD
from tests.servers import Gitea


@dataclass
class Provider:
    """All tests share it, so each should use names of its own. A user and a group cannot share a name.

    Tokens have the claim `groups` only with the scope `groups`. It lists each group, and GROUP:members.
    """

    gitea: Gitea

    @property
    def issuer(self):
        return self.gitea.url

    async def register(self, *redirect_uris):
        """Returns the ID and the secret of a new client."""
        fields = {"name": "Landscaper", "redirect_uris": redirect_uris, "confidential_client": True}
        client = await self.gitea.api("POST", "/user/applications/oauth2", **fields)
        return client["client_id"], client["client_secret"]

    async def add_user(self, name, groups=()):
        """Returns the email address. A user who exists only joins the groups."""
        email = f"{name}@example.com"
        if not await self.gitea.api("GET", f"/users/{name}", tolerate=(404,)):
            account = {"username": name, "email": email, "password": PASSWORD, "must_change_password": False}
            await self.gitea.api("POST", "/admin/users", **account)
        for group in groups:
            await self.gitea.api("PUT", f"/teams/{await self._team_of(group)}/members/{name}")
        return email

    async def remove_from_group(self, name, group):
        await self.gitea.api("DELETE", f"/orgs/{group}/members/{name}")

    async def sign_in(self, page, name):
        """Fills the provider's forms in a page that was sent here, and waits until it is sent back."""
        await page.fill("#user_name", name)
        await page.fill("#password", PASSWORD)
        await page.press("#password", "Enter")
        await page.wait_for_url(lambda url: not url.startswith(f"{self.issuer}/user/login"))
        # Gitea asks for consent once for each user and client.
        if page.url.startswith(f"{self.issuer}/"):
            await page.click("#authorize-app")
            await page.wait_for_url(lambda url: not url.startswith(f"{self.issuer}/"))

    async def _team_of(self, group):
        if not await self.gitea.api("GET", f"/orgs/{group}", tolerate=(404,)):
            await self.gitea.api("POST", "/orgs", username=group)
            team = {"name": "members", "permission": "read", "units": ["repo.code"]}
            await self.gitea.api("POST", f"/orgs/{group}/teams", **team)
        teams = await self.gitea.api("GET", f"/orgs/{group}/teams")
        return next(team["id"] for team in teams if team["name"] == "members")


@pytest.fixture(scope="session")
def provider(gitea):
    return Provider(gitea)
