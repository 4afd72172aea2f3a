"""Builds, finds, reaches and kills pods."""

import asyncio

from e2e import images
from landscaper.api.builtin import POD
from landscaper.apply.wait.pod_causes import statuses_of
from landscaper.jobs.job_log import StoredLogs
from landscaper.runtime.watch import Selection, wait_until
from tests.tenant import PATIENCE


def running(obj, script, **container):
    """Makes a workload run a shell script, in a way that a restricted namespace admits."""
    pod = obj["spec"]["template"]["spec"]
    pod["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    restricted = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    given = {"image": images.BUSYBOX, "command": ["sh", "-c", script], "securityContext": restricted}
    pod["containers"][0] |= given | container
    return obj


async def running_pod(tenant, labels="", container=None):
    """Waits for a pod in which the container runs, or else any container, and returns its name."""
    found = []

    def check(seen):
        for (_, key), pod in seen.items():
            states = [each for each in statuses_of(pod) if "running" in each["state"]]
            if "deletionTimestamp" not in pod["metadata"] and any(
                container in (None, each["name"]) for each in states
            ):
                found.append(key.name)
        return None if found else "none yet"

    selection = Selection(POD, tenant.namespace, (("labelSelector", labels),))
    async with asyncio.timeout(PATIENCE):
        await wait_until(tenant.client, [selection], check, lambda _: None)
    return found[0]


async def no_pods_left(tenant):
    async with asyncio.timeout(PATIENCE):
        selection = Selection(POD, tenant.namespace)
        await wait_until(tenant.client, [selection], lambda seen: seen and "some are left", lambda _: None)
    assert await tenant.all("Job") == []


async def shell(tenant, pod, script, container=None):
    chosen = [f"--container={container}"] if container else []
    return await tenant.kubectl("exec", pod, *chosen, "--", "sh", "-ec", script)


async def kill(system, component):
    """Ends a deployer as kill -9 does. The kubelet starts its container again."""
    pod = await running_pod(system, f"app.kubernetes.io/component={component}")
    before = await restarts(system, pod)
    await shell(system, pod, "kill -9 $(cat /proc/1/task/1/children)")
    await system.until("Pod", pod, lambda obj: statuses_of(obj)[0]["restartCount"] > before)


async def restarts(system, pod):
    return statuses_of(await system.get("Pod", pod))[0]["restartCount"]


async def printed(tenant, item, text):
    """Waits until the logs of an item have the text."""
    await tenant.until(
        "Secret",
        f"{item}/logs",
        lambda obj: any(text in line for job in StoredLogs.of(obj).jobs for line in job.lines),
    )
