"""Passes the controller's settings to the commands that run its engine, so that they cannot disagree."""

import asyncio
from itertools import count

import structlog

from landscaper.api.kinds.controller_settings import SETTINGS_KEY, ControllerSettings, ControllerSettingsSpec
from landscaper.api.meta.parsing import read_stored
from landscaper.base.errors import Unreadable
from landscaper.engine.core.settings import Settings
from landscaper.formats.durations import format_duration, parse_duration
from landscaper.kube.client import Client
from landscaper.kube.errors import ApiError, Conflict, Forbidden, NotFound, UnknownKind
from landscaper.runtime.backoff import backoff

log = structlog.get_logger()

_KIND = ControllerSettings.kind


async def publish_settings(client: Client, settings: Settings) -> None:
    """Deployments do not depend on it, so a controller that may not publish says so and goes on."""
    values = {name: getattr(settings, name) for name in ControllerSettingsSpec.model_fields}
    values["pickup_timeout"] = format_duration(settings.pickup_timeout)
    spec = ControllerSettingsSpec(**values).model_dump(mode="json", by_alias=True)
    for failures in count(1):
        try:
            await client.ensure_spec(_KIND, ControllerSettings.manifest(SETTINGS_KEY, spec=spec))
            return
        except ApiError as error:
            log.warning("cannot publish the settings for `plan` and `wait`", error=str(error))
            # A conflict means that another shard was faster.
            if 400 <= error.status < 429 and not isinstance(error, Conflict):
                return
        await asyncio.sleep(backoff(failures, first=0.2, longest=5))


async def published_settings(client: Client) -> Settings | None:
    """Returns None if the controller has published none, or they cannot be read."""
    try:
        if not (stored := await client.get(_KIND, SETTINGS_KEY)):
            return None
        values = dict(read_stored(ControllerSettings, stored).spec)
    except (Forbidden, NotFound, UnknownKind, Unreadable):
        return None
    values["pickup_timeout"] = parse_duration(values["pickup_timeout"])
    return Settings(**values)
