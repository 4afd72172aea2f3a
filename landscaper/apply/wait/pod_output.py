"""Reads the output of containers, and masks in it the Secrets that their pod uses."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from landscaper.api.builtin import POD, Secret, content_of
from landscaper.api.meta.base import Json, Key
from landscaper.apply.wait.pod_causes import PodCause, statuses_of
from landscaper.base.advice import command
from landscaper.base.masking import masked
from landscaper.base.tasks import concurrently, stop
from landscaper.kube.client import Client, key_of, path_of
from landscaper.kube.errors import ApiError
from landscaper.runtime.programs import Lines

Log = Callable[[str], None]

_LINES_READ = 2000
_MOST_FOLLOWED = 20
_SILENCE_SECONDS = 4 * 3600
_FINISH_SECONDS = 5


class PodOutput:
    """Copies output to a job's log, once for each start of a container."""

    def __init__(self, client: Client, log: Log, item: Key | None) -> None:
        """`item` is the DeployItem whose log that is."""
        self._client = client
        self._log = log
        self._pointer = f"; {command(item.namespace, 'logs', item.name)} shows its output" if item else ""
        self._followed: dict[tuple[str, str, int], asyncio.Task[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._secrets: dict[Key, list[str]] = {}
        self._failures: dict[tuple[str, str], tuple[int, str]] = {}
        self._probes: dict[str, str] = {}
        self._heading = ""

    def follow(self, pod: Json, running: bool = True) -> None:
        """Starts to copy the output of the pod's containers that have ended, and of the running ones."""
        for status in statuses_of(pod):
            name, state = status["name"], status.get("state") or {}
            start = pod["metadata"]["uid"], name, status.get("restartCount", 0)
            is_new = start not in self._followed and len(self._followed) < _MOST_FOLLOWED
            if is_new and ("terminated" in state or (running and "running" in state)):
                self._followed[start] = asyncio.create_task(self._copy(pod, name))
            if "terminated" in state and start in self._followed:
                self._ending.add(self._followed[start])

    async def finish(self) -> None:
        """Gives containers that have ended a moment to deliver their last lines."""
        if self._ending:
            await asyncio.wait(self._ending, timeout=_FINISH_SECONDS)

    async def aclose(self) -> None:
        await stop(self._followed.values())

    async def log_failure(self, pod: Json, cause: PodCause) -> str:
        """Copies a failed container's output to the log, and returns a pointer to it that follows the cause.

        The cause ends up in statuses and Events, which more people may read than logs. So it quotes nothing.
        """
        subject = pod["metadata"]["uid"], cause.container
        restarts = sum(one.get("restartCount", 0) for one in statuses_of(pod)) - cause.previous
        known_restarts, known_output = self._failures.get(subject, (None, ""))
        if restarts != known_restarts:
            texts: list[str] = []
            try:
                await self._read(pod, cause.container, texts.append, previous=str(cause.previous).lower())
            except ApiError as error:
                return f"; its output cannot be shown: {error}"
            output = "".join(texts)
            if output != known_output and not any(start[:2] == subject for start in self._followed):
                self._write(pod, cause.container, output)
            self._failures[subject] = restarts, output
        return self._pointer if self._failures[subject][1].strip() else ""

    async def log_probe(self, pod: Json, message: str) -> str:
        """Does the same for the message of a probe that has run a command."""
        if self._probes.get(pod["metadata"]["uid"]) != message:
            try:
                secrets = await self._secrets_of(pod)
            except ApiError as error:
                return f"; its output cannot be shown: {error}"
            self._probes[pod["metadata"]["uid"]] = message
            self._log(f"--- pod {key_of(pod)}\n{masked(message, secrets)}\n")
            self._heading = ""
        return self._pointer

    async def _copy(self, pod: Json, container: str) -> None:
        try:
            await self._read(pod, container, lambda text: self._write(pod, container, text), follow="true")
        except ApiError as error:
            self._write(pod, container, f"[cannot read its output: {error}]\n")

    def _write(self, pod: Json, container: str, text: str) -> None:
        heading = f"--- pod {key_of(pod)}, container {container}\n"
        if text:
            self._log(text if heading == self._heading else heading + text)
            self._heading = heading

    async def _read(self, pod: Json, container: str, sink: Log, **options: str) -> None:
        secrets = await self._secrets_of(pod)
        lines = Lines(lambda text: sink(masked(text, secrets)))
        params = {"container": container, "tailLines": str(_LINES_READ), **options}
        silence = _SILENCE_SECONDS if "follow" in options else None
        async with aclosing(
            self._client.stream(f"{path_of(POD, key_of(pod))}/log", params, silence)
        ) as chunks:
            async for chunk in chunks:
                lines.feed(chunk)
        lines.close()

    async def _secrets_of(self, pod: Json) -> list[str]:
        keys = [Key(key_of(pod).namespace, name) for name in sorted(set(_secret_names(pod["spec"])))]
        missing = [key for key in keys if key not in self._secrets]
        for key, secret in zip(
            missing, await concurrently(partial(self._client.get, Secret.kind), missing), strict=True
        ):
            texts = self._secrets[key] = []
            for value in content_of(secret).values() if secret else ():
                with suppress(UnicodeDecodeError):
                    texts.append(value.decode())
        return [text for key in keys for text in self._secrets[key]]


def _secret_names(value: Any) -> Iterator[str]:
    """Yields the Secrets of environment variables and of volumes, projected ones included."""
    for field, member in value.items() if isinstance(value, dict) else enumerate(value):
        if field in ("secretKeyRef", "secretRef", "secret"):
            yield from filter(None, [member.get("name") or member.get("secretName")])
        elif isinstance(member, dict | list):
            yield from _secret_names(member)
