"""Starts a cluster with one real node, and runs the tests against it.

This module runs as root of new user, network, mount and PID namespaces. The network has no uplink, and every
process ends with the namespace.
"""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from e2e.images import BUSYBOX
from landscaper.base.tasks import until_first
from landscaper.sandbox.control_plane import control_plane, ensure_certificates
from landscaper.sandbox.processes import Process
from tests.tenant import Tenant

DNS_PACKAGES = ("coredns==1.8.4",)
_HOST, _PODS, _SERVICES, _API_SERVICE = "10.95.0.1", "10.244.0.0/24", "10.96.0.0/16", "10.96.0.1"
_SOCKET = "/run/containerd/containerd.sock"
_PREPARE = f"""
hostname e2e
ip link set lo up
# Each pod's link would get an IPv6 address, and Chromium aborts its requests whenever an address changes.
[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add host type bridge && ip address add {_HOST}/32 dev host && ip link set host up
ip route add {_SERVICES} dev host
echo 1 > /proc/sys/net/ipv4/ip_forward
mount -t tmpfs none /run
for folder in /var/lib /var/log; do mkdir -p $1$folder && mount --bind $1$folder $folder; done
# Started by root, the kubelet could change the kernel's settings and the machine's cgroups.
for folder in /proc/sys/kernel /proc/sys/vm $(findmnt -rn -o TARGET -t cgroup,cgroup2); do
  mount --bind $folder $folder && mount -o remount,bind,ro $folder
done
mount --make-rshared /
"""


async def main(folder, coredns, command):
    control = folder / "control-plane"
    control.mkdir()
    (control / ".landscaper-sandbox").touch()
    ensure_certificates(control / "pki", (_HOST, _API_SERVICE))
    overrides = {
        "kube-apiserver": {
            "bind-address": "0.0.0.0",
            "advertise-address": _HOST,
            "endpoint-reconciler-type": "lease",
            "service-cluster-ip-range": _SERVICES,
            "kubelet-preferred-address-types": "InternalIP",
        },
        "kube-controller-manager": {"controllers": "*"},
    }
    async with AsyncExitStack() as stack:
        plane = await stack.enter_async_context(control_plane(control, False, False, overrides))
        for name, arguments in _node_commands(folder, plane, coredns).items():
            process = plane.processes[name] = Process(name, arguments, control / "logs")
            stack.push_async_callback(process.stop, 0)
            await process.start()

        async def test():
            await Tenant(plane, "").until("Node", "e2e", _is_ready)
            load = f"ctr --address={_SOCKET} --namespace=k8s.io images import"
            settings = {"LANDSCAPER_E2E_KUBECONFIG": str(plane.kubeconfig), "LANDSCAPER_E2E_LOAD": load}
            settings["LANDSCAPER_E2E_NODE"] = _HOST
            return await (await asyncio.create_subprocess_exec(*command, env=os.environ | settings)).wait()

        return await until_first(test(), *(each.fail_when_ended() for each in plane.processes.values()))


def _is_ready(node):
    conditions = node["status"].get("conditions", ()) if node else ()
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def _node_commands(folder, plane, coredns):
    def file(name, content):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    addresses = {"type": "host-local", "subnet": _PODS}
    bridge = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
    network = file("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
    containerd = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{BUSYBOX}"
        disable_cgroup = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{network.parent}"}}
    """
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": {"KubeletInUserNamespace": True},
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "authentication": {
            "x509": {"clientCAFile": str(plane.folder / "pki/ca.crt")},
            "anonymous": {"enabled": True},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": str(folder / "volume-plugins"),
        "clusterDomain": "cluster.local",
        "clusterDNS": [_HOST],
        "resolvConf": "",
    }
    proxy = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
        "clusterCIDR": _PODS,
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
    zone = f"kubernetes cluster.local {{\n kubeconfig {plane.kubeconfig} landscaper\n }}"
    dns = f".:53 {{\n bind {_HOST}\n {zone}\n}}"
    access = f"--kubeconfig={plane.kubeconfig}"
    return {
        "containerd": ["containerd", f"--config={file('containerd.toml', containerd)}"],
        "kube-scheduler": [plane.tools / "kube-scheduler", access, "--leader-elect=false", "--secure-port=0"],
        "kubelet": [
            plane.tools / "kubelet",
            access,
            f"--node-ip={_HOST}",
            f"--config={file('kubelet.json', kubelet)}",
        ],
        "kube-proxy": [plane.tools / "kube-proxy", f"--config={file('proxy.json', proxy)}"],
        "coredns": [coredns, f"-conf={file('Corefile', dns)}"],
    }


if __name__ == "__main__":
    subprocess.run(["sh", "-ec", _PREPARE, "-", f"{sys.argv[1]}/root"], check=True)
    sys.exit(asyncio.run(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])))
