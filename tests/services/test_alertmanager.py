"""Tests of alerts, against two real replicas of Alertmanager."""

from datetime import datetime, timedelta

import pytest

from landscaper.api.meta.base import utc_now
from tests.builders import blueprint, config_map, installation, item
from tests.remotes import PASSWORD, USER
from tests.services.notifier import notifying

TO = {"type": "alertmanager"}


@pytest.fixture
async def degraded(in_memory):
    await in_memory.put(installation("app", blueprint(item("main", config_map("it")))))
    await in_memory.set_health("app/main", "Degraded")
    return in_memory


def login(*replicas):
    return {"url": "\n".join(replica.url for replica in replicas), "username": USER, "password": PASSWORD}


async def test_an_alert_fires_and_ends_on_each_replica_though_our_clock_is_ahead(
    degraded, alertmanagers, monkeypatch
):
    for module in ("notifications", "notification_formats"):
        monkeypatch.setattr(
            f"landscaper.controller.{module}.utc_now", lambda: utc_now() + timedelta(seconds=2)
        )
    monkeypatch.setattr("landscaper.controller.notifications._REPEAT_SECONDS", 3600)
    async with notifying(
        degraded, TO | {"severity": "critical"}, login(*alertmanagers), ui_url="https://ui.test"
    ) as notifier:
        for replica in alertmanagers:
            (alert,) = await replica.fires("app")
            assert alert["labels"]["severity"] == "critical"
            assert alert["generatorURL"].startswith("https://ui.test/deployitems/tenant/app-main-")
            assert datetime.fromisoformat(alert["endsAt"]) < utc_now() + timedelta(minutes=6)
        await degraded.set_health("app/main", "Healthy")
        notifier.notice("app")
        await notifier.until(lambda status: not status.seen and not status.pending)
        assert [await replica.get("alerts") for replica in alertmanagers] == [[], []]


async def test_a_replica_that_was_down_or_left_out_catches_up(degraded, alertmanagers, monkeypatch):
    monkeypatch.setattr("landscaper.controller.notifications._REPEAT_SECONDS", 0.2)
    first, second = alertmanagers
    await second.stop()
    async with notifying(degraded, TO, login(first, second)) as notifier:
        await first.fires("app")
        await notifier.until(
            lambda status: "replica 2: cannot reach" in status.message and not status.pending
        )
        await second.start()
        (alert,) = await second.fires("app")
        assert alert["annotations"]["description"] == "app/main: its pods crash"
        await notifier.until(lambda status: status.phase == "Succeeded")
        # A load balancer gives the end to one replica, and a later request to the other.
        notifier.change_secret(url=first.url)
        await degraded.set_health("app/main", "Healthy")
        notifier.notice("app")
        await first.fires()
        await second.fires("app")
        notifier.change_secret(url=second.url)
        await second.fires()


async def test_a_wrong_password_is_shown_and_one_in_the_address_is_used(degraded, alertmanagers):
    first, _ = alertmanagers
    async with notifying(degraded, TO, login(first) | {"password": "wrong"}) as notifier:
        await notifier.until(lambda status: "wrong or missing credentials (401)" in status.message)
        notifier.change_secret(url=first.url.replace("//", f"//{USER}:{PASSWORD}@"))
        await first.fires("app")
