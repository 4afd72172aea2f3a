"""Decides which revision a job applies: the stored one again, an upgrade, or the install of a new release."""

import asyncio
import hashlib
import json
import time

from landscaper.sdk import BadInput, Cluster
from landscaper_deployers.common.argo_marks import annotation
from landscaper_deployers.helm.adoption import note_continued, recorded_by_helm
from landscaper_deployers.helm.chart import ChartFiles
from landscaper_deployers.helm.config import HelmConfig
from landscaper_deployers.helm.manifests import HOOK, identity
from landscaper_deployers.helm.release import Release
from landscaper_deployers.helm.rendering import Renderer


async def due_revision(cluster: Cluster, config: HelmConfig, chart: ChartFiles) -> Release:
    """Returns the stored revision if the chart and its values are unchanged, or a new one with no objects."""
    inputs, stored = await asyncio.to_thread(_inputs_digest, chart, config), Release.stored_in(cluster)
    if stored and stored.inputs == inputs and not stored.uninstalling:
        return stored.replace(name=config.name)
    previous = stored and (stored if stored.installed and not stored.pending else stored.previous)
    # After a change of the name has failed, the item may go back to the release before.
    latest = next((known for known in (stored, previous) if known and _is_release_of(config, known)), None)
    if not latest and not config.replaces_argo_cd and (latest := await recorded_by_helm(cluster, config)):
        await note_continued(cluster, config, chart, latest.revision or latest.last_revision)
        previous = latest if latest.installed else previous
    # An install is repeated until its hooks have run, because an upgrade would skip them for good.
    upgrade = bool(latest and (latest.installed or latest.upgrade or "post-install" in latest.finished_hooks))
    if previous and not config.options_for(upgrade).atomic:
        previous = previous.replace(objects=(), has_objects=False)
    return Release(
        inputs=inputs,
        name=config.name,
        namespace=config.namespace,
        upgrade=upgrade,
        revision=latest.next_revision if latest else 1,
        objects=(),
        has_objects=False,
        may_hold_secrets=await asyncio.to_thread(chart.may_make_secrets, config.values),
        installed=bool(latest and latest.installed),
        pending=True,
        previous=previous,
    )


async def rendered(release: Release, renderer: Renderer) -> Release:
    """Renders a revision. One that has objects already gets new ones only where Helm's result would stand."""
    if not release.has_objects:
        objects = await renderer.render(release.upgrade, release.revision)
        return release.replace(objects=objects, has_objects=True)
    # A new rendering picks up changes in the cluster. But with `lookup` a chart now finds its own objects,
    # which it did not when Helm would have rendered it. It may then refuse, or leave them out.
    try:
        fresh = await renderer.render(release.upgrade, release.revision)
    except BadInput:
        if renderer.chart.uses_lookup:
            return release
        raise
    before = {identity(obj, release.namespace) for obj in release.objects}
    after = {identity(obj, release.namespace) for obj in fresh}
    if fresh == release.objects or (renderer.chart.uses_lookup and not before <= after):
        return release
    # Two renderings within one second would hide a timestamp, such as one in the name of a Job.
    if renderer.chart.may_read_clock:
        await asyncio.sleep(1 - time.time() % 1)
    # If the chart renders differently each time, a new rendering would change generated passwords.
    if fresh != await renderer.render(release.upgrade, release.revision):
        return release
    return release.replace(objects=fresh, finished_hooks=_with_passed_phases(release))


def _with_passed_phases(release: Release) -> tuple[str, ...]:
    """A phase without hooks leaves no record, but a hook that turns up after a success has missed it."""
    if release.pending or not release.installed:
        return release.finished_hooks
    with_hooks = {phase for obj in release.objects for phase in annotation(obj, HOOK)}
    passed = {f"pre-{release.step}", f"post-{release.step}"} - with_hooks - set(release.finished_hooks)
    return *release.finished_hooks, *sorted(passed)


def restored(failed: Release, previous: Release) -> Release:
    """Returns the revision that a rollback applies. As with Helm, the rollback uses up a number too."""
    same_release = previous.name in ("", failed.name) and previous.namespace == failed.namespace
    of_rollback = ("pre-rollback", "post-rollback")
    return previous.replace(
        last_revision=failed.next_revision if same_release else previous.last_revision,
        finished_hooks=tuple(name for name in previous.finished_hooks if not name.startswith(of_rollback)),
        rolling_back=True,
        uninstalling=False,
    )


def _is_release_of(config: HelmConfig, release: Release) -> bool:
    return release.name in ("", config.name) and release.namespace == config.namespace


def _inputs_digest(chart: ChartFiles, config: HelmConfig) -> str:
    post_render = [config.post_render, config.post_render_hooks] if config.post_render else []
    tests = ["test"] if config.test else []
    as_install = ["argoCd"] if config.syncs_like_argo_cd else []
    selection = [chosen] if (chosen := config.select.to_json()) else []
    given = [chart.digests, config.name, config.namespace, config.values, *post_render, *tests]
    inputs = json.dumps([*given, *as_install, *selection], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest()
