"""One outage gives one message, and its end another."""

import pytest

from landscaper.api.kinds.notification import Notification
from landscaper.controller.notification_formats import requests_for
from landscaper.engine.core.landscape import View
from landscaper.engine.notifications import with_due_messages
from tests.builders import blueprint, config_map, installation, item, ours
from tests.health.test_passing_up import soaking


class Subscriber:
    def __init__(self, tenant, kind="webhook", **spec):
        given = ours("Notification", "it", spec={"to": {"type": kind, "secretRef": {"name": "to"}}} | spec)
        given["metadata"]["namespace"] = tenant.namespace
        self._tenant, self._notification = tenant, Notification.model_validate(given)

    def messages(self, page_of=None):
        cluster = self._tenant.cluster
        status = with_due_messages(
            View(cluster.landscape, {}), self._notification, None, cluster.now, page_of
        )
        self._notification = self._notification.replace(status=status.replace(pending=()))
        return status.pending

    async def after(self, path, state, *detail):
        await self._tenant.set_health(path, state, *detail)
        return [message.event for message in self.messages()]


def root(name):
    return installation(name, blueprint(item("main", config_map(name))))


@pytest.mark.parametrize("kind", ["slack", "alertmanager"])
async def test_an_outage_lasts_until_it_is_healthy_whatever_its_cause_says(in_memory, kind):
    await in_memory.put(root("a"), root("b"))
    subscriber = Subscriber(in_memory, kind)
    for state in ("Progressing", "Unknown", "Healthy"):
        assert await subscriber.after("a/main", state) == []
    await in_memory.set_health("a/main", "Degraded")
    (message,) = subscriber.messages()
    assert (message.event, message.reason, message.text) == ("Degraded", "Degraded", "a/main: its pods crash")
    assert await subscriber.after("b/main", "Degraded") == ["Degraded"]
    for state in ("Degraded", "Unknown", "Degraded", "Progressing"):
        assert await subscriber.after("a/main", state, "another cause") == []
    assert await subscriber.after("a/main", "Healthy") == ["Recovered"]
    assert await subscriber.after("a/main", "Degraded") == ["Degraded"]


@pytest.mark.parametrize(("when", "event"), [([], "Degraded"), (["Failed", "Recovered"], "Failed")])
async def test_a_fleet_that_halts_for_its_health_gives_one_message(in_memory, when, event):
    await soaking(in_memory)
    subscriber = Subscriber(in_memory, when=when)
    assert await subscriber.after("app-a/main", "Degraded") == [event]
    assert await subscriber.after("app-a/main", "Degraded", "another cause") == []
    assert await subscriber.after("app-a/main", "Progressing") == []
    assert await subscriber.after("app-a/main", "Healthy") == (["Recovered"] if event == "Degraded" else [])
    await in_memory.succeeded("app", kind="Fleet")
    assert [message.event for message in subscriber.messages()] == (
        ["Recovered"] if event == "Failed" else []
    )


async def test_who_has_not_asked_for_degraded_hears_of_no_recovery(in_memory):
    await in_memory.put(root("a"))
    subscriber = Subscriber(in_memory, when=["Failed", "Recovered"])
    assert [await subscriber.after("a/main", state) for state in ("Degraded", "Healthy")] == [[], []]


async def test_a_commit_fails_while_it_is_degraded(in_memory):
    files = {f"app/{name}": text for name, text in blueprint(item("main", config_map("a"))).items()}
    commit = await in_memory.commit(files)
    app = root("a")
    app["spec"]["blueprint"] = {"source": {"name": "repo", "path": "app"}}
    await in_memory.put(app)
    subscriber, states = Subscriber(in_memory, "github"), []
    for state in ("Healthy", "Degraded", "Unknown", "Healthy"):
        await in_memory.set_health("a/main", state)
        for message in subscriber.messages():
            states += [(url, body["state"]) for url, body in requests_for("github", "u", "ns", message)]
    assert states == [(f"u/statuses/{commit}", state) for state in ("success", "failure", "success")]
