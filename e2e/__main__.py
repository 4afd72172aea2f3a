"""`make e2e` builds the images and runs the tests. Its arguments go to pytest."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile

from e2e import images
from e2e.cluster import DNS_PACKAGES
from landscaper.sandbox.tools import fetch_tools
from tests.servers import GITEA_PACKAGES

images.build_all(asyncio.run(fetch_tools()))
tests = [sys.executable, "-m", "pytest", "e2e", *sys.argv[1:]]
if os.environ.get("LANDSCAPER_E2E_KUBECONFIG"):
    sys.exit(subprocess.call(tests))

# The namespaces have no uplink.
asyncio.run(fetch_tools(GITEA_PACKAGES))
coredns, folder = asyncio.run(fetch_tools(DNS_PACKAGES)) / "coredns", tempfile.mkdtemp(prefix="e2e-")
as_root = ["unshare", "--map-root-user", "--map-auto"]
isolated = [
    *as_root,
    "--net",
    "--mount",
    "--uts",
    "--ipc",
    "--pid",
    "--kill-child",
    "--mount-proc",
    "tini",
    "--",
]
try:
    status = subprocess.call([*isolated, sys.executable, "-m", "e2e.cluster", folder, coredns, *tests])
finally:
    # The containers' files belong to subordinate users.
    subprocess.call([*as_root, "rm", "-rf", f"{folder}/root/var/lib", f"{folder}/control-plane/etcd"])
if status:
    sys.exit(f"The logs of the cluster and its pods are in {folder}")
shutil.rmtree(folder)
