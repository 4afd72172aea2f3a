"""Runs a container item's image once for each job, and keeps what it leaves."""

from typing import Any, Self

from landscaper.api.meta.base import Model
from landscaper.pods.manifest import Container
from landscaper.sdk import (
    Archives,
    BadInput,
    Change,
    Deployer,
    Exports,
    Job,
    Pod,
    PodLost,
    Pods,
    Preview,
    PreviewJob,
    parse_yaml,
)
from landscaper_deployers.container import inputs
from landscaper_deployers.container.config import ContainerConfig

_VERSION = 1
_STOP_SECONDS = 60
_EXPORTS_LIMIT = 2**20
_IDENTITY = {"runAsUser": 1000, "runAsGroup": 3000, "fsGroup": 2000}
# The pod stays for as long as this folder is there.
_KEEP = inputs.EXPORTS.parent


class Record(Model):
    """What an item's state holds. The archives are named by their Secrets."""

    version: int = _VERSION
    has_run: bool = False
    unrecorded: bool = False
    """Whether a Job may have been created whose outcome is not recorded."""
    state: tuple[str, ...] = ()
    finished: str = ""
    """The Job that has last run to its end. The next two fields are its result."""
    failure: str = ""
    exports: tuple[str, ...] = ()


class Runs:
    def __init__(self, job: Job[ContainerConfig], record: Record) -> None:
        self._job = job
        self._record = record
        self._pods = Pods(job)
        self._archives = Archives.of(job)

    @classmethod
    async def of(cls, job: Job[ContainerConfig]) -> Self:
        stored = await job.state.load() or {}
        if stored.get("version", _VERSION) > _VERSION:
            raise BadInput("the item was applied by a newer Landscaper; upgrade the deployer")
        inputs.mask_credentials(job)
        return cls(job, Record.model_validate(stored))

    @property
    def may_have_run(self) -> bool:
        return self._record.has_run or self._record.unrecorded

    async def stop_others(self) -> None:
        """Stops the containers of earlier jobs, and keeps their state."""
        for pod in await self._pods.existing():
            if pod.name != self._pods.name_for_job():
                await self._stop(pod)

    async def stop_all(self) -> None:
        for pod in await self._pods.existing():
            await self._stop(pod)
        await self._tidy()

    async def run(self, operation: str) -> bytes:
        """Returns the content of the exports file. Raises BadInput if the container has failed."""
        name = self._pods.name_for_job()
        pod = next((found for found in await self._pods.existing() if found.name == name), None)
        if self._record.finished != name:
            pod = pod or await self._start(name, operation)
            await self._forbid_retry()
            try:
                failure = await pod.wait_for_container()
                await self._collect(pod, finished=name, failure=failure)
            except PodLost:
                await self._stop(pod)
                raise
        if pod:
            await pod.delete(_KEEP)
        await self._tidy()
        if self._record.failure:
            raise BadInput(self._record.failure)
        return await self._archives.load(self._record.exports)

    async def discard(self) -> None:
        await self._save(has_run=False, unrecorded=False, state=(), exports=())
        await self._tidy()

    async def _forbid_retry(self) -> None:
        # A deletion has been asked for until it is done.
        if not self._job.channel.uninstalls:
            await self._job.forbid_retry()

    async def _start(self, name: str, operation: str) -> Pod:
        config = self._job.config
        # A pod would wait without end for a Secret that is missing.
        await self._archives.load(self._record.state)
        given = await self._archives.store(await inputs.input_archive(self._job))
        container = Container(
            config.image,
            config.command,
            config.args,
            {"OPERATION": operation} | {variable: str(path) for variable, path in inputs.PATHS.items()},
            _IDENTITY,
            inputs.SHARED,
            inputs.IN_MEMORY,
            {inputs.SHARED: given, inputs.STATE: self._record.state, inputs.CONTENT: (), _KEEP: ()},
        )
        before = self._record
        await self._save(has_run=self.may_have_run, unrecorded=True)
        try:
            return await self._pods.start(_KEEP, name, container, config.service_account_name)
        except BadInput:
            await self._save(has_run=before.has_run, unrecorded=before.unrecorded)
            raise

    async def _stop(self, pod: Pod) -> None:
        if pod.name != self._record.finished and self._record.unrecorded:
            if await pod.has_started():
                try:
                    await pod.stop_container(_STOP_SECONDS)
                    await self._collect(pod)
                except PodLost:
                    # A pod that is only out of reach may still be at work.
                    if not await pod.has_ended():
                        raise
            elif await pod.is_pending():
                await self._save(unrecorded=False)
        await pod.delete(_KEEP)

    async def _collect(self, pod: Pod, finished: str = "", failure: str = "") -> None:
        try:
            state = await pod.pack(inputs.STATE, inputs.SIZE_LIMIT)
        except BadInput as error:
            raise BadInput(
                f"cannot keep its state: {error}. The pod of the Job {pod.name} still has it. Make it "
                "smaller there, or delete the Job to go on with the state of the run before"
            ) from None
        exports = None
        if finished and not failure:
            try:
                exports = await pod.read(inputs.EXPORTS, _EXPORTS_LIMIT)
            except BadInput as error:
                failure = f"cannot read its exports: {error}"
        await self._save(
            has_run=True,
            unrecorded=False,
            state=tuple(await self._archives.store(state)),
            finished=finished,
            failure=failure,
            exports=tuple(await self._archives.store(exports or b"")),
        )

    async def _save(self, **changes: Any) -> None:
        record = self._record.replace(**changes)
        await self._job.state.save(record.model_dump(mode="json", by_alias=True))
        self._record = record

    async def _tidy(self) -> None:
        await self._archives.keep_only([*self._record.state, *self._record.exports])


class ContainerDeployer(Deployer[ContainerConfig]):
    type = "landscaper.gardener.cloud/container"

    async def apply(self, job: Job[ContainerConfig]) -> Exports | None:
        runs = await Runs.of(job)
        await runs.stop_others()
        exports = parse_yaml(await runs.run("RECONCILE"), "EXPORTS_PATH")
        if not isinstance(exports, dict | None):
            raise BadInput("the file EXPORTS_PATH must hold a map, as JSON or YAML")
        return exports

    async def delete(self, job: Job[ContainerConfig]) -> None:
        runs = await Runs.of(job)
        await runs.stop_others()
        if runs.may_have_run:
            await runs.run("DELETE")
        await runs.discard()

    async def abort(self, job: Job[ContainerConfig]) -> None:
        await (await Runs.of(job)).stop_all()

    async def preview(self, job: PreviewJob[ContainerConfig]) -> Preview:
        return Preview([Change("run", f"the image {job.config.image} with RECONCILE")])

    async def preview_delete(self, job: PreviewJob[ContainerConfig]) -> Preview:
        if not (await Runs.of(job)).may_have_run:
            return Preview()
        subject = f"the image {job.config.image} with DELETE"
        return Preview([Change("run", subject)], destroys=f"whatever {subject} removes")
