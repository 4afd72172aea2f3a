"""Tests of commit statuses, against a real Gitea, and against mocks that follow these sources:

- docs/repos/createCommitStatus.md in octokit/plugin-rest-endpoint-methods.js, for GitHub's request
- https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api, "Exceeding the rate limit"
- https://github.com/ouzi-dev/commit-status-updater/issues/526, for GitHub's answer to an emoji
- lib/api/commit_statuses.rb in gitlabhq/gitlabhq, for GitLab's request
- app/services/ci/create_commit_status_service.rb there, for its errors and its steps between states

No source was checked for the limits of 140 and 255 characters, for GitHub's other errors, or for the words
with which GitLab refuses a step.
"""

import time
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from landscaper.api.kinds.notification import Message
from landscaper.api.meta.base import utc_now
from tests.remotes import serving
from tests.services.notifier import notifying

ONE, TWO, UNKNOWN, PROTECTED = (digit * 40 for digit in "1234")


def message(event, commit, text="", names="a", page="", **fields):
    subjects = [{"kind": "Installation", "name": name, "page": page} for name in names]
    return Message(
        id=event + commit, event=event, time=utc_now(), subjects=subjects, commit=commit, text=text, **fields
    )


def refusal(status, text, **headers):
    return web.json_response({"message": text}, status=status, headers=headers)


@dataclass
class Host:
    url: str = ""
    statuses: list = field(default_factory=list)
    """The commit and the body of each status that was accepted."""
    next_answers: list = field(default_factory=list)
    """Answers that come before the regular ones. None stands for a regular one."""
    requests: int = 0

    @property
    def states(self):
        return [(commit, body["state"]) for commit, body in self.statuses]

    async def handle(self, request):
        self.requests += 1
        if self.next_answers and (answer := self.next_answers.pop(0)) is not None:
            return answer
        _, kind, _, commit = request.path.split("/")
        body, has_access = await request.json(), request.headers["Authorization"] == "Bearer t0ken"
        refused = (self._github if kind == "github" else self._gitlab)(commit, body, has_access)
        if refused is not None:
            return refused
        self.statuses.append((commit, body))
        return web.json_response(body, status=201)

    def _github(self, commit, body, has_access):
        if not has_access:
            return refusal(404, "Not Found")
        if commit == UNKNOWN:
            return refusal(422, f"No commit found for SHA: {commit}")
        is_valid = (
            body["state"] in ("error", "failure", "pending", "success") and len(body["description"]) <= 140
        )
        return (
            None
            if is_valid and max(map(ord, body["description"])) <= 0xFFFF
            else refusal(422, "Validation Failed")
        )

    def _gitlab(self, commit, body, has_access):
        if not has_access or commit == UNKNOWN:
            return refusal(404, f"404 {'Commit' if has_access else 'Project'} Not Found")
        if commit == PROTECTED:
            return refusal(403, "403 Forbidden")
        if body["state"] not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            return refusal(400, "state does not have a valid value")
        if any(len(body.get(name, "")) > 255 for name in ("description", "target_url")):
            return refusal(400, "is too long")
        before = [old["state"] for at, old in self.statuses if (at, old["name"]) == (commit, body["name"])]
        if before[-1:] == ["running"] and body["state"] in ("pending", "running"):
            step = "run" if body["state"] == "running" else "enqueue"
            return refusal(400, f"Cannot transition status via :{step} from :running")
        return None


@pytest.fixture
async def host():
    mock = Host()
    async with serving(mock.handle) as port:
        mock.url = f"http://127.0.0.1:{port}"
        yield mock


def posting(in_memory, host, kind, *pending, token="t0ken"):
    return notifying(in_memory, {"type": kind}, {"url": f"{host.url}/{kind}", "token": token}, pending)


def is_done(status):
    return not status.pending


@pytest.mark.parametrize(("kind", "bad"), [("gitlab", UNKNOWN), ("gitlab", PROTECTED), ("github", UNKNOWN)])
async def test_a_refused_commit_holds_up_no_other(in_memory, host, kind, bad):
    pending = message("Started", bad), message("Failed", bad), message("Succeeded", ONE)
    async with posting(in_memory, host, kind, *pending) as notifier:
        status = await notifier.until(is_done)
    assert (host.states, status.dropped, status.phase) == ([(ONE, "success")], 2, "Succeeded")


@pytest.mark.parametrize("kind", ["github", "gitlab"])
async def test_a_token_without_access_loses_no_status(in_memory, host, kind):
    pending = message("Failed", ONE), message("Recovered", ONE), message("Succeeded", TWO)
    async with posting(in_memory, host, kind, *pending, token="other") as notifier:
        await notifier.until(lambda status: f"commit {TWO[:12]}: the host has no such" in status.message)
        notifier.change_secret(token="t0ken")
        assert (await notifier.until(is_done)).dropped == 0
    assert host.states[1:] == [(ONE, "success"), (TWO, "success")]


@pytest.mark.parametrize("code", [400, 413, 422])
@pytest.mark.parametrize("kind", ["slack", "gitlab"])
async def test_a_receiver_that_refuses_everything_fails_the_notification(in_memory, host, kind, code):
    host.next_answers = [refusal(code, "no"), refusal(code, "no")]
    async with posting(in_memory, host, kind, message("Failed", ONE), message("Failed", TWO)) as notifier:
        status = await notifier.until(is_done)
    assert (status.phase, status.reason, status.dropped) == ("Failed", "SendFailed", 2)
    assert f"has refused the last message ({code})" in status.message


@pytest.mark.parametrize(
    ("code", "headers", "seconds"),
    [
        (403, {"Retry-After": "900"}, 900),
        (403, {"x-ratelimit-remaining": "0"}, 3000),
        (429, {"x-ratelimit-remaining": "0"}, 3000),
        (403, {"x-ratelimit-remaining": "9"}, 60),
        (429, {"x-ratelimit-remaining": "9"}, 60),
    ],
)
async def test_github_is_left_alone_for_as_long_as_it_asks(in_memory, host, code, headers, seconds):
    started, reset = time.monotonic(), {"x-ratelimit-reset": str(int(time.time()) + 3000)}
    host.next_answers = [refusal(code, "You have exceeded a rate limit", **headers, **reset)]
    async with posting(in_memory, host, "github", message("Failed", ONE), message("Failed", TWO)) as notifier:
        status = await notifier.until(lambda status: "rate limit" in status.message)
        assert started + seconds - 1 <= notifier.progress.retry_at <= time.monotonic() + seconds + 1
    assert (host.requests, len(status.pending)) == (1, 2)


async def test_gitlab_gets_each_status_once_through_a_conflict_and_two_running_states(in_memory, host):
    host.next_answers = [None, refusal(409, "Another update to this commit status is in progress")]
    pending = (
        message("Started", ONE, names="ab"),
        message("ApprovalNeeded", ONE),
        message("Succeeded", ONE, address="https://example.com/" + "x" * 255),
    )
    async with posting(in_memory, host, "gitlab", *pending) as notifier:
        status = await notifier.until(is_done)
    assert host.states == [(ONE, "running"), (ONE, "running"), (ONE, "success")]
    assert (status.dropped, status.phase, host.requests) == (0, "Succeeded", 5)


async def test_github_takes_a_description_that_had_emojis(in_memory, host):
    pending = message("Failed", ONE, "🔥 café\n" + "x" * 200), message("Failed", TWO, "🔥")
    async with posting(in_memory, host, "github", *pending) as notifier:
        await notifier.until(is_done)
    assert [body["description"] for _, body in host.statuses] == [f"café {'x' * 134}…", "failed"]


async def test_gitea_gets_statuses_past_an_unknown_commit_and_after_a_rename(
    in_memory, secure_gitea, tmp_path
):
    repo = await secure_gitea.repository("statuses", tmp_path)
    commit = await repo.push("main", {"a": "b"})
    keys = {"url": f"{secure_gitea.url}/api/v1/repos/{repo.name}", "token": secure_gitea.token}
    await repo.api("PATCH", name="statuses-renamed")
    pending = (
        message("Failed", UNKNOWN),
        message("Started", commit),
        message("Failed", commit, "it burns", page="/fleets/ns/a/approve?id=1"),
    )
    async with notifying(
        in_memory,
        {"type": "gitea"},
        keys | {"caFile": secure_gitea.authority.read_text()},
        pending,
        "https://ui.test",
    ) as notifier:
        assert (await notifier.until(is_done)).dropped == 1
    (shown,) = (await repo.api("GET", f"-renamed/commits/{commit}/status"))["statuses"]
    assert (shown["status"], shown["description"]) == ("failure", "it burns")
    assert shown["target_url"] == "https://ui.test/fleets/ns/a/approve?id=1"
