"""Starts pods for a job in the item's namespace, and finds those that earlier jobs have left."""

import secrets
from pathlib import PurePosixPath
from typing import Any

from landscaper.api import names
from landscaper.api.builtin import JOB
from landscaper.api.meta.base import Json
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput
from landscaper.jobs.job import Job
from landscaper.kube.errors import ApiError
from landscaper.pods.manifest import Container, job_spec
from landscaper.pods.pod import Pod
from landscaper.sources.charts.credentials import ContextCredentials


class Pods:
    """The pods of one item. Each belongs to a Kubernetes Job, which never starts a second one."""

    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        self._client = job.services.pod_client
        # A preview runs beside the item's jobs, which must not take its pod for one that was left.
        label = names.PREVIEW_POD if job.is_preview else names.JOB_POD
        self._labels = {label: names.label_value(job.name)}
        self._spare_labels = {label: names.label_value(f"{job.namespace}.{job.name}")}

    async def existing(self) -> list[Pod]:
        if not (settings := self._job.services.pod_settings):
            return []
        jobs = await self._jobs_in(self._job.namespace, self._labels)
        if settings.spare_namespace:
            jobs += await self._jobs_in(settings.spare_namespace, self._spare_labels)
        return list(map(self._pod_of, jobs))

    async def start(
        self,
        keep: PurePosixPath,
        name: str = "",
        container: Container | None = None,
        service_account: str = "",
    ) -> Pod:
        """Creates a Job, and does not wait for its pod. Without a `container`, use the pod's `run`.

        The pod ends by itself after ten idle minutes, unless the path `keep` exists in it.
        """
        job, settings = self._job, self._job.services.pod_settings
        if not settings:
            raise BadInput(
                "this deployer cannot start pods: it runs without --pod-settings, as in `landscaper up`"
            )
        if service_account and not settings.service_accounts:
            raise BadInput("serviceAccountName is turned off by the chart's value serviceAccountTargets")
        context = await ContextCredentials.read(job.services.fetcher, job.namespace, job.spec.context)
        metadata: Json = {
            "name": name or names.part_name(job.name, secrets.token_hex(8)),
            "namespace": job.namespace,
            "labels": self._labels,
        }
        if container:
            # Nothing else would end its pod once the item has gone without an uninstall.
            owner = {"kind": "DeployItem", "name": job.name, "uid": job.channel.item.metadata.uid}
            metadata["ownerReferences"] = [{"apiVersion": names.API_VERSION} | owner]
        spec = job_spec(settings, self._labels, keep, container, service_account, context.pull_secrets)
        try:
            return await self._create(metadata, spec)
        except ApiError as error:
            if not error.has_cause("NamespaceTerminating"):
                raise
        if container or service_account or not settings.spare_namespace:
            raise BadInput("its pod cannot start, because the namespace is being deleted")
        metadata |= {"namespace": settings.spare_namespace, "labels": self._spare_labels}
        return await self._create(metadata, job_spec(settings, self._spare_labels, keep, None, "", ()))

    def name_for_job(self) -> str:
        """Returns a name for `start` that is the same in every attempt at this job, and in no other job."""
        item = self._job.channel.item
        return names.part_name(item.name, digest([item.metadata.uid, item.status.job_id], 8))

    async def _create(self, metadata: Json, spec: Json) -> Pod:
        return self._pod_of(await self._client.create(JOB, {"metadata": metadata, "spec": spec}))

    async def _jobs_in(self, namespace: str, labels: dict[str, str]) -> list[Json]:
        ((label, value),) = labels.items()
        return await self._client.list_all(JOB, namespace, {"labelSelector": f"{label}={value}"})

    def _pod_of(self, obj: Json) -> Pod:
        pod = Pod(self._client, obj, self._job.progress, self._job.log, self._job.key)
        self._job.resources.push_async_callback(pod.disconnect)
        return pod
