"""Plans and applies a module on its state, wherever that is stored.

The main Secret of the state records where the state is. When an item names another backend, the state is
first copied there, and the record is changed afterwards. The old backend keeps its copy.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeVar

from landscaper.base.advice import command
from landscaper.sdk import BadInput, Job, StateFile, TerraformState, TryAgain
from landscaper_deployers.terraform.config import WORKSPACE, TerraformConfig, environment_of
from landscaper_deployers.terraform.modules import Module
from landscaper_deployers.terraform.plans import Plan
from landscaper_deployers.terraform.program import NotBegun, Terraform
from landscaper_deployers.terraform.runners import Local
from landscaper_deployers.terraform.working_copy import WorkingCopy, store_abandoned_states

T = TypeVar("T")

# The rest is room for the values that a plan does not know yet.
_NEAR_THE_LIMIT = StateFile.LIMIT * 3 // 4
_LOCATION = ("type", "config", "env")


class Backend(ABC):
    """Holds the state's lock for a plan and again for its apply, but not while an approval is pending."""

    def __init__(self, job: Job[Any], terraform: Terraform, config: TerraformConfig) -> None:
        self._job = job
        self._terraform = terraform
        self._config = config
        self._state = TerraformState.of(job)
        self._copy = WorkingCopy(self._state, job.progress, terraform.runner)
        self._has_changes = False

    @staticmethod
    @asynccontextmanager
    async def open(job: Job[Any], module: Module) -> AsyncIterator["Backend"]:
        kind = _ModuleBackend if module.config.backend == "module" else _ManagedBackend
        async with Terraform.of(job, module) as terraform:
            backend = kind(job, terraform, module.config)
            await backend._state.prepare()
            yield backend

    async def plan(self, destroy: bool) -> Plan:
        """Runs `init` and `plan`, and saves the plan."""
        plan = await self._locked(lambda: self._plan(destroy))
        self._has_changes = bool(plan.changes)
        return plan.salted(await self._state.salt())

    async def apply(self) -> dict[str, Any]:
        """Applies the plan that `plan` has saved, and returns the outputs."""

        async def apply() -> dict[str, Any]:
            await self._apply()
            return await self._terraform.outputs()

        return await self._locked(apply)

    @abstractmethod
    def check_room_for(self, plan: Plan) -> None: ...

    @property
    @abstractmethod
    def provider_status(self) -> dict[str, Any]: ...

    @abstractmethod
    async def _plan(self, destroy: bool) -> Plan: ...

    @abstractmethod
    async def _apply(self) -> None: ...

    async def _locked(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def locked() -> T:
            await store_abandoned_states(self._job, self._terraform.runner)
            return await self._copy.opened(work)

        return await self._state.locked(locked, self._job.progress)

    async def _apply_and_store(self, lock: bool) -> None:
        async def apply() -> None:
            job, was_repeatable = self._job, self._job.channel.is_repeatable
            async with job.uninterruptible():
                # A deletion has been asked for until it is done.
                if self._has_changes and not job.channel.uninstalls:
                    await job.forbid_retry()
                job.progress("applying the plan")
                try:
                    await self._terraform.apply_saved_plan(self._copy.errored, lock)
                except NotBegun:
                    job.channel.is_repeatable = was_repeatable
                    raise

        await self._copy.storing(apply)


class _ManagedBackend(Backend):
    _planned_on = ""
    _size = 0

    def check_room_for(self, plan: Plan) -> None:
        check_room(self._size, plan)

    @property
    def provider_status(self) -> dict[str, Any]:
        return {"stateSecret": self._state.secret}

    async def _plan(self, destroy: bool) -> Plan:
        current = await self._check_out()
        self._planned_on, self._size = current.digest, len(current.content)
        return await _plan_on_managed(
            self._job, self._terraform, self._config, current, self._copy.path, destroy
        )

    async def _apply(self) -> None:
        if (await self._check_out()).digest != self._planned_on:
            raise TryAgain("the state has changed since the plan was made")
        await self._apply_and_store(lock=False)
        await _refuse_unsaved(self._job, self._state)

    async def _check_out(self) -> StateFile:
        await _refuse_unsaved(self._job, self._state)
        if not (current := await self._copy.check_out()):
            recorded = await self._state.backend()
            await self._state.push(await _file_from(self._job, self._terraform, recorded))
            current = await self._copy.check_out()
        assert current
        return current


class _ModuleBackend(Backend):
    _location: dict[str, Any]

    def check_room_for(self, plan: Plan) -> None:
        """The module's backend has its own limits."""

    @property
    def provider_status(self) -> dict[str, Any]:
        return {"backend": self._location["type"]}

    async def _init(self) -> None:
        self._location = await _init_on_own_backend(self._terraform, self._config)

    async def _plan(self, destroy: bool) -> Plan:
        await self._init()
        moved = await self._take_over_state()
        if await self._push_unsaved() or moved:
            # The state may need providers that the module no longer does.
            await self._init()
        return await self._terraform.plan(destroy, lock=True)

    async def _apply(self) -> None:
        await _refuse_unsaved(self._job, self._state)
        await self._apply_and_store(lock=True)
        await self._record()

    async def _take_over_state(self) -> bool:
        """Makes sure that this backend has the item's state, and returns whether it had to be copied."""
        recorded, here = await self._state.backend(), await self._terraform.pull()
        if not recorded:
            await _refuse_unsaved(self._job, self._state)
            source = await self._pushable(await self._state.read())
        elif _is_at(recorded, self._location):
            _check_lineage(self._job, recorded, here)
            source = None
        else:
            try:
                source = await _pull_from(self._job, self._terraform, recorded)
            except (BadInput, TryAgain):
                # After a change of credentials, the old settings no longer open the same backend.
                if not here or here.lineage != recorded["lineage"] or here.serial < recorded["serial"]:
                    raise
                source = None
            await self._init()
        if source and not source.is_empty and not (here and here.holds_the_same_as(source)):
            try:
                await self._terraform.push(source)
            except BadInput as error:
                raise error.reworded(f"cannot copy the state to the module's backend: {error}") from None
            await self._record()
            return True
        await self._record(here)
        return False

    async def _push_unsaved(self) -> bool:
        """Hands the backend what it did not take at the end of an apply. Returns whether there was any."""
        unsaved = await _unsaved_versions(self._state)
        for number in unsaved:
            file, here = await self._pushable(await self._state.read(number)), await self._terraform.pull()
            assert file
            try:
                if not (here and here.holds_the_same_as(file)):
                    await self._terraform.push(file)
            except BadInput as error:
                raise TryAgain(
                    f"the module's backend has not taken the state of an earlier apply, which is kept as "
                    f"version {number}; see `landscaper state --help`. {error}"
                ) from None
        if unsaved:
            await self._state.clear_unsaved()
            await self._record()
        return bool(unsaved)

    async def _pushable(self, file: StateFile | None) -> StateFile | None:
        if file and file.resources is None:
            file = await self._terraform.decrypted(file)
            await self._init()
        return file

    async def _record(self, here: StateFile | None = None) -> None:
        here = here or await self._terraform.pull()
        lineage, serial = (here.lineage, here.serial) if here and not here.is_empty else ("", 0)
        await self._state.move_out(self._location | {"lineage": lineage, "serial": serial})


async def holds_resources(job: Job[Any]) -> bool:
    """Returns whether an uninstall has anything to destroy. It waits for a run that is still storing."""
    state = TerraformState.of(job)
    copy = WorkingCopy(state, job.progress)

    async def check() -> bool:
        current = await copy.check_out()
        unsaved = bool(await _unsaved_versions(state))
        return unsaved or (not current.is_empty if current else await has_applied_elsewhere(job))

    async def locked() -> bool:
        await store_abandoned_states(job, Local(state))
        return await copy.opened(check)

    return await state.locked(locked, job.progress)


async def has_applied_elsewhere(job: Job[Any]) -> bool:
    """An item that has only planned on a module's backend does not own the resources it found there."""
    return await TerraformState.of(job).backend() is not None and await job.state.load() is not None


async def preview_plan(job: Job[Any], module: Module, destroy: bool) -> Plan:
    """Plans without the lock, and on a copy unless the state already is in the module's backend."""
    async with Terraform.of(job, module) as terraform:
        plan = await _preview_plan(job, terraform, module.config, destroy)
    return plan.salted(await TerraformState.of(job).salt())


async def _preview_plan(job: Job[Any], terraform: Terraform, config: TerraformConfig, destroy: bool) -> Plan:
    state = TerraformState.of(job)
    recorded, source = await state.backend(), await state.read()
    location = await _init_on_own_backend(terraform, config) if config.backend == "module" else None
    if recorded and not (location and _is_at(recorded, location)):
        source = await _file_from(job, terraform, recorded)
        if location and source.is_empty:
            await _init_on_own_backend(terraform, config)
    source = source or StateFile.new()
    if location:
        if not source.is_empty:
            await terraform.init_on_file(await terraform.copy_of(source))
        return await terraform.plan(destroy)
    plan = await _plan_on_managed(job, terraform, config, source, await terraform.copy_of(source), destroy)
    check_room(len(source.content), plan)
    return plan


def check_room(size: int, plan: Plan) -> None:
    """Refuses a plan that would bring the state near its limit. One that adds nothing is always allowed."""
    if plan.growth > 0 and size + plan.growth > _NEAR_THE_LIMIT:
        raise BadInput(
            f"the plan would bring the state to about {(size + plan.growth) // 2**20} MiB, which is near its "
            f"limit of {StateFile.LIMIT // 2**20} MiB; split the module, or use `backend: module`"
        )


async def _plan_on_managed(
    job: Job[Any],
    terraform: Terraform,
    config: TerraformConfig,
    state: StateFile,
    file: PurePath,
    destroy: bool,
) -> Plan:
    """Plans on a file with the managed state, unless that is empty and the module's may be elsewhere."""
    undecided = not config.backend and state.is_empty
    committed = terraform.folder / "terraform.tfstate"
    has_file = await terraform.runner.stamp(committed)
    # `init` would offer to copy it over the managed state.
    await terraform.runner.remove(committed)
    # `init` reads the state too, to install the providers of resources that the module has dropped.
    await terraform.init_on_file(file)
    plan = await terraform.plan(destroy)
    if undecided and (plan.changes or not state.serial):
        otherwise = (
            "To start with an empty state in Secrets and create every resource, set `backend: managed`"
        )
        if await terraform.declares_backend():
            raise BadInput(
                "the module declares a backend, which may hold its state. To use that backend, set "
                f"`backend: module`. {otherwise}"
            )
        if has_file:
            raise BadInput(
                "the module's folder has a terraform.tfstate. To go on with that state, store it with "
                f"{_state_command(job, 'push', 'FILE')}. {otherwise}"
            )
    return plan


async def _init_on_own_backend(terraform: Terraform, config: TerraformConfig) -> dict[str, Any]:
    """Returns all that is needed to open the same backend again without the module."""
    backend = await terraform.init_on_own_backend(config.backend_config)
    return backend | {"env": [variable.to_json() for variable in config.env]}


def _is_at(recorded: dict[str, Any], location: dict[str, Any]) -> bool:
    return all(recorded[name] == location[name] for name in _LOCATION)


async def _file_from(job: Job[Any], terraform: Terraform, recorded: dict[str, Any] | None) -> StateFile:
    """Returns the state of the previous backend, as the module would write it to a file."""
    found = recorded and await _pull_from(job, terraform, recorded)
    return await terraform.encrypted(found) if found and not found.is_empty else StateFile.new()


async def _pull_from(job: Job[Any], terraform: Terraform, recorded: dict[str, Any]) -> StateFile | None:
    """Opens the previous backend with its own credentials, and with the module's present keys."""
    try:
        config = TerraformConfig.model_validate({"env": recorded["env"], "backend": "module"})
        previous = await environment_of(job, config)
        keys = {
            name: value
            for name, value in terraform.environment.items()
            if name.startswith("TF_") and not name.startswith((WORKSPACE, "TF_CLOUD_"))
        }
        terraform = replace(terraform, environment=previous | keys)
        await terraform.init_on(recorded["type"], recorded["config"])
        found = await terraform.pull()
    except BadInput as error:
        raise error.reworded(
            f'cannot read the state from its previous backend "{recorded["type"]}": {error}'
        ) from None
    _check_lineage(job, recorded, found)
    return found


def _check_lineage(job: Job[Any], recorded: dict[str, Any], found: StateFile | None) -> None:
    if recorded["lineage"] not in ("", found and found.lineage):
        raise BadInput(
            f'the backend "{recorded["type"]}" no longer holds the state of this item, whose lineage is '
            f'"{recorded["lineage"]}"; restore it, or go on without it after {_state_command(job, "resolve")}'
        )


async def _unsaved_versions(state: TerraformState) -> list[int]:
    return [version.number for version in await state.versions() if version.unsaved]


def _state_command(job: Job[Any], verb: str, *words: object) -> str:
    return command(job.namespace, "state", verb, job.name, *words)


async def _refuse_unsaved(job: Job[Any], state: TerraformState) -> None:
    if unsaved := await _unsaved_versions(state):
        raise BadInput(
            f"an apply wrote a state that could not become the current one, and is kept as version "
            f"{unsaved[-1]}; compare the two with {_state_command(job, 'pull')} and "
            f"{_state_command(job, 'pull', '--version', unsaved[-1])}, and then run "
            f"{_state_command(job, 'push', 'FILE')} or {_state_command(job, 'resolve')}"
        )
