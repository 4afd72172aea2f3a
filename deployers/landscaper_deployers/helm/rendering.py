"""Runs `helm template` against the target cluster."""

import asyncio
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from landscaper.sdk import BadInput, Cluster, TryAgain, parse_objects, run_program
from landscaper_deployers.helm.config import HelmConfig

Object = dict[str, Any]

_SOURCE = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)
_FROM_CRDS_FOLDER = re.compile(r"[^/]+(/charts/[^/]+)*/crds/")
_AT_ONCE = asyncio.Semaphore(4)


class UnknownKinds(TryAgain):
    """The chart has objects of kinds that the cluster does not serve."""

    def __init__(self, message: str, kinds: list[str]) -> None:
        super().__init__(message)
        self.kinds = kinds


@dataclass(frozen=True)
class Renderer:
    cluster: Cluster
    config: HelmConfig
    chart: Path
    home: Path
    previewed_crds: list[Object] | None = None
    """In a preview, this list receives the chart's crds/, which are then not applied to the cluster."""

    async def render(self, upgrade: bool) -> list[Object]:
        """Returns the chart's objects.

        Its crds/ are applied first, because the templates may depend on them.
        """
        if self.previewed_crds is not None:
            try:
                objects, self.previewed_crds[:] = await self._template(upgrade)
            except UnknownKinds:
                objects, self.previewed_crds[:] = await self._template(upgrade, against="client")
            return objects
        installed: list[Object] = []
        while True:
            try:
                objects, definitions = await self._template(upgrade)
            except UnknownKinds as error:
                shown = await self._helm("show", "crds", str(self.chart))
                shipped = await asyncio.to_thread(parse_objects, shown, "crds/")
                definitions = [
                    each
                    for each in shipped
                    if each.get("spec", {}).get("names", {}).get("kind") in error.kinds
                ]
                if all(each in installed for each in definitions):
                    raise
            else:
                if all(each in installed for each in definitions):
                    return objects
            for definition in definitions:
                await self.cluster.share(definition, update=True)
            installed += definitions

    async def _template(self, upgrade: bool, against: str = "server") -> tuple[list[Object], list[Object]]:
        config, values = self.config, self.home / "values.json"
        # Helm reads this as YAML, which has no surrogate pairs and forbids raw control characters.
        text = json.dumps(config.values, ensure_ascii=False)
        values.write_text(
            re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda c: f"\\u{ord(c[0]):04x}", text), "utf-8"
        )
        options = config.helm_deployment_config.get("upgrade" if upgrade else "install") or {}
        output = await self._helm(
            "template",
            f"--namespace={config.namespace}",
            f"--values={values}",
            f"--dry-run={against}",
            "--take-ownership",
            "--disable-openapi-validation",
            "--include-crds",
            "--skip-tests",
            *["--is-upgrade"] * upgrade,
            *["--skip-schema-validation"] * bool(options.get("skipSchemaValidation")),
            *("--", config.name, str(self.chart)),
        )
        return await asyncio.to_thread(_split, output)

    async def _helm(self, *arguments: str) -> bytes:
        kubeconfig = await self.cluster.kubeconfig()
        (self.home / "kubeconfig").write_text(json.dumps(kubeconfig))
        # helm may reach the target cluster and nothing else, although a chart's schema can refer to any URL.
        environment = {
            "KUBECONFIG": str(self.home / "kubeconfig"),
            "NO_PROXY": urlsplit(kubeconfig["clusters"][0]["cluster"]["server"]).netloc,
        }
        async with _AT_ONCE:
            ran = await run_program(["helm", *arguments], self.home, environment=environment, cpu_seconds=60)
        if not ran.status:
            return ran.output
        raise _error_from(ran.errors.replace(str(self.chart), ""))


def _error_from(stderr: str) -> TryAgain | BadInput:
    # helm offers only text here: it exits with 1 for every failure. No other code reads that text.
    message = "helm: " + stderr.rpartition("Error: ")[2].partition("\n\nUse --debug")[0]
    if kinds := re.findall(r'no matches for kind "([^"]+)"', message):
        return UnknownKinds(message, kinds)
    transient = (
        r"cluster unreachable|connection (refused|reset)|i/o timeout|TLS handshake|is forbidden"
        r"|unable to handle the request|received too many requests|an error on the server|etcdserver: "
        r'|could not get (server version|apiVersions|information about the resource)|Get "https?://'
    )
    return (TryAgain if re.search(transient, message) else BadInput)(message)


def _split(output: bytes) -> tuple[list[Object], list[Object]]:
    """Splits helm's output into the objects from templates and those from crds/."""
    objects: list[Object] = []
    definitions: list[Object] = []
    _, *pieces = _SOURCE.split(output)
    for source, text in zip(pieces[::2], pieces[1::2], strict=True):
        name = source.decode(errors="replace")
        (definitions if _FROM_CRDS_FOLDER.match(name) else objects).extend(
            parse_objects(text, f"rendered {name}")
        )
    return objects, definitions
