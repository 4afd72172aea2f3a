"""A deployer that implements the contract with aiohttp alone and imports nothing from Landscaper."""

import json
from datetime import UTC, datetime

import aiohttp

TYPE = "example.com/bare"
API = "/apis/landscaper.gardener.cloud/v1alpha1"


async def serve(server, tls, namespace, flaw=None):
    items = f"{API}/namespaces/{namespace}/deployitems"
    async with aiohttp.ClientSession(server, connector=aiohttp.TCPConnector(ssl=tls)) as session:

        async def patch(path, body):
            headers = {"Content-Type": "application/merge-patch+json"}
            (await session.patch(path, data=json.dumps(body), headers=headers)).release()

        async def work(name):
            item = await (await session.get(f"{items}/{name}")).json()
            status, path = item.get("status"), f"{items}/{name}"
            if "spec" not in item or (item["spec"]["type"] != TYPE and flaw != "takes every type"):
                return
            deleting = "deletionTimestamp" in item["metadata"]
            due = status and status.get("jobID") != status.get("jobIDFinished")
            if deleting and (due or flaw == "uninstalls unasked") and flaw != "keeps the finalizer":
                await patch(path, {"metadata": {"finalizers": None}})
            if deleting or not due:
                return
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            pickup = {
                "phase": "Succeeded" if flaw == "succeeds early" else "Progressing",
                "lastReconcileTime": now,
                "observedGeneration": 1 if flaw == "stale generation" else item["metadata"]["generation"],
                "transitionTimes": {"initTime": now},
                "deployer": {"name": "bare", "identity": "bare", "version": "1"},
            }
            await patch(f"{path}/status", {"status": pickup})
            if item["spec"]["config"].get("fail") and flaw != "hides failures":
                error = {"operation": "Reconcile", "reason": "Asked", "message": "as asked"}
                end = {
                    "phase": "Failed",
                    "lastError": error | {"lastTransitionTime": now, "lastUpdateTime": now},
                }
            else:
                key = "exports" if flaw == "wrong export key" else "config"
                secret = {"metadata": {"name": name}, "stringData": {key: json.dumps(item["spec"]["config"])}}
                (await session.post(f"/api/v1/namespaces/{namespace}/secrets", json=secret)).release()
                end = {
                    "phase": "Succeeded",
                    "lastError": None,
                    "exportRef": {"name": name, "namespace": namespace},
                }
            await patch(f"{path}/status", {"status": end | {"jobIDFinished": status["jobID"]}})

        async with session.get(items, params={"watch": "1"}, timeout=aiohttp.ClientTimeout()) as events:
            async for line in events.content:
                await work(json.loads(line)["object"]["metadata"]["name"])
