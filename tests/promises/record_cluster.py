"""Records a cluster that uses every kind and stored field: python -m tests.promises.record_cluster

It ends with the fields that the recording does not use. Give each new one a place in `scenarios.py`.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from landscaper import __version__
from landscaper.api import names
from landscaper.deployer.loading import installed_deployers
from landscaper.sandbox.components import components
from landscaper.sandbox.control_plane import control_plane
from landscaper.sandbox.processes import free_port
from tests.promises import scenarios
from tests.promises.cluster_backup import CLUSTERS, Remotes, objects_in, recorded
from tests.promises.stored_fields import unused_fields
from tests.tenant import Tenant


async def record(folder, scratch):
    async with (
        control_plane(scratch / "cluster") as plane,
        components(plane, installed_deployers(), "--lease-duration=2m"),
        Remotes(scratch, free_port()).serving() as remotes,
    ):
        controller = plane.processes["controller"]
        await controller.stop()
        controller.command.append("--ui-url=https://landscaper.example.com")
        await controller.start()
        await scenarios.play(Tenant(plane, "stored"), remotes)
        # The kinds are listed one after another, so nothing may change meanwhile.
        objects, before = await objects_in(plane), None
        while objects != before:
            objects, before = await objects_in(plane), objects
        folder.mkdir(parents=True)
        await remotes.save(folder)
    for obj in objects:
        del obj["metadata"]["resourceVersion"]
        if obj["apiVersion"] == names.API_VERSION:
            obj["metadata"].pop("managedFields", None)
    lines = (json.dumps(obj, separators=(",", ":")) + "\n" for obj in objects)
    (folder / "objects.jsonl").write_text("".join(lines))


def main(folder):
    if folder.exists():
        print(f"{folder} exists, and must stay as it is")
    else:
        with tempfile.TemporaryDirectory() as temporary:
            asyncio.run(record(folder, Path(temporary)))
    unused, count = unused_fields(recorded(folder))
    print(f"{sum(map(len, unused.values()))} of {count} fields are unused:")
    for model, fields in unused.items():
        print(f"  {model}: {', '.join(fields)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else CLUSTERS / __version__)
