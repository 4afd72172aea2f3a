"""Sends requests to `landscaper.runtime.pod_agent` in a pod, and reconnects when the stream breaks.

The pod runs a tenant's code, so its responses are bounded like any other input.
"""

import asyncio
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import orjson

from landscaper.api.builtin import POD
from landscaper.api.meta.base import Json
from landscaper.apply.wait.pod_causes import cause_of, statuses_of
from landscaper.base.errors import BadInput, TryAgain, shortened
from landscaper.base.limits import load_json
from landscaper.kube.client import Client, key_of
from landscaper.kube.errors import ApiError, Unreachable
from landscaper.kube.transport import ExecStream
from landscaper.pods.manifest import AGENT, AGENT_COMMAND
from landscaper.runtime.backoff import backoff
from landscaper.runtime.pod_agent import CHUNK

_RESPONSE_SECONDS = 60
_UNREACHABLE_SECONDS = 60
_RESPONSE_LIMIT = 4 * CHUNK


class PodLost(TryAgain):
    """The pod has ended, or cannot be reached although the API server can."""


class Session:
    def __init__(self, client: Client, pod: Json, progress: Callable[[str], None]) -> None:
        self._client = client
        self._pod = pod
        self._progress = progress
        self._stream: ExecStream | None = None
        self._numbers = count()
        self._one_request = asyncio.Lock()
        self._lost = ""

    async def call(self, name: str, *arguments: Any) -> Any:
        """Returns the result of a request. It waits out an outage of the API server, however long."""
        async with self._one_request:
            failing_since, failures = time.monotonic(), 0
            while not self._lost:
                try:
                    return await self._exchange(name, arguments)
                except ApiError as error:
                    await self.close()
                    problem = error
                try:
                    self._lost = await self._why_ended()
                except ApiError:
                    failing_since = time.monotonic()
                if not self._lost and (failures := failures + 1) > 1:
                    message = f"cannot reach the pod {key_of(self._pod)}: {problem}"
                    self._progress(message)
                    self._lost = message if time.monotonic() - failing_since > _UNREACHABLE_SECONDS else ""
                    await asyncio.sleep(backoff(failures, longest=5))
        raise PodLost(self._lost)

    async def close(self) -> None:
        if stream := self._stream:
            self._stream = None
            await stream.close()

    async def _exchange(self, name: str, arguments: tuple[Any, ...]) -> Any:
        number, response = next(self._numbers), Json()
        try:
            async with asyncio.timeout(_RESPONSE_SECONDS):
                if not self._stream:
                    self._stream = await self._client.exec(
                        key_of(self._pod), AGENT, (*AGENT_COMMAND, "relay")
                    )
                await self._stream.write(orjson.dumps([number, name, arguments]) + b"\n")
                # The response to a cancelled request may come first.
                while response.get("number") != number:
                    response = dict(load_json(await self._stream.read_line(_RESPONSE_LIMIT)))
        except TimeoutError:
            raise Unreachable("it did not answer in time") from None
        except (ValueError, TypeError):
            raise Unreachable("its answer cannot be read") from None
        if "error" in response:
            raise BadInput(f"in the pod {key_of(self._pod)}: {shortened(str(response['error']), 1000)}")
        return response.get("result")

    async def _why_ended(self) -> str:
        key = key_of(self._pod)
        pod = await self._client.get(POD, key)
        if not pod or pod["metadata"]["uid"] != self._pod["metadata"]["uid"]:
            return f"the pod {key} has been deleted"
        if has_ended(pod):
            return f"the pod {key} has ended" + (f": {cause.text}" if (cause := cause_of(pod)) else "")
        return ""


def state_of(pod: Json, container: str) -> Json:
    return next((one.get("state") or {} for one in statuses_of(pod) if one["name"] == container), {})


def has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed") or "terminated" in state_of(pod, AGENT)
