"""Compares how we merge generated kubeconfig files with `kubectl config view`.

LANDSCAPER_KUBECONFIG_SEEDS sets the number of cases.
"""

import base64
import json
import os
import random

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.kube.own_kubeconfig import kubeconfig_files, merged_kubeconfig, own_context
from landscaper.sandbox.tools import fetch_tools
from tests.tenant import GO_SETTINGS, run

SEEDS = int(os.environ.get("LANDSCAPER_KUBECONFIG_SEEDS", "25"))
NAMES = ("a", "A", "no", "arn:aws:eks/x@y")
FILES = ("certificate-authority", "client-certificate", "client-key")


class Generator:
    """Writes the files of one case. Every value names its file. Nothing connects to the servers."""

    def __init__(self, seed, root):
        self.random = random.Random(seed)
        self.root = root

    def listed(self):
        paths = [self.file(number) for number in range(self.random.randint(1, 4))]
        paths += self.some(["", "missing", self.random.choice(paths)], 0.2)
        self.random.shuffle(paths)
        return os.pathsep.join(paths)

    def some(self, choices, chance):
        return [each for each in choices if self.random.random() < chance]

    def file(self, number):
        folder = self.root / f"folder {number}"
        (folder / "pki").mkdir(parents=True)
        for name in FILES:
            (folder / "pki" / name).write_text(f"{name} of {number}")
        content = {"apiVersion": "v1", "kind": "Config"} if self.random.random() < 0.7 else {}
        content |= dict(self.some([("current-context", self.random.choice([*NAMES, "", None]))], 0.85))
        for kind in ("cluster", "user", "context"):
            entries = [
                {"name": name, kind: getattr(self, kind)(f"{number}-{index}", folder)}
                for index, name in enumerate(self.some(NAMES, 0.8) + self.some(NAMES, 0.005))
            ]
            content[f"{kind}s"] = self.random.choices([entries, [], None], [18, 1, 1])[0]
        as_yaml = yaml.dump(content)
        texts = {as_yaml: 20, json.dumps(content): 8, as_yaml.replace("\n", "\r\n"): 3, f"\ufeff{as_yaml}": 2}
        texts |= {f"---\n{as_yaml}---\ncurrent-context: second\n": 2, "": 2, "# nothing\n": 1, "[": 0.5}
        (folder / "config").write_bytes(self.random.choices([*texts], [*texts.values()])[0].encode())
        return self.random.choice(
            [str(folder / "config"), f"{folder.name}/config", f"./{folder.name}//config"]
        )

    def pem(self, name, mark, folder):
        path = self.random.choice([f"pki/{name}", f"./pki/../pki/{name}", str(folder / "pki" / name)])
        return self.random.choice([{name: path}, {f"{name}-data": base64.b64encode(mark.encode()).decode()}])

    def cluster(self, mark, folder):
        optional = [("tls-server-name", f"name-{mark}"), ("proxy-url", f"http://127.0.0.1:1/{mark}")]
        trust = [self.pem(FILES[0], mark, folder), {"insecure-skip-tls-verify": True}, {}]
        fields = {"server": f"https://127.0.0.1:1/{mark}"} | dict(self.some(optional, 0.3))
        return fields | self.random.choice(trust)

    def user(self, mark, folder):
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "login", "args": [mark]}
        ways = [
            {"token": mark},
            {"username": mark, "password": mark},
            self.pem(FILES[1], mark, folder) | self.pem(FILES[2], mark, folder),
            {"exec": plugin | {"interactiveMode": "Never"}},
            {},
        ]
        acting = self.random.choice([{}, {}, {"as": mark}, {"as": mark, "as-groups": [mark]}])
        return self.random.choice(ways) | acting

    def context(self, mark, _):
        optional = [("user", self.random.choice(NAMES)), ("namespace", f"namespace-{mark}")]
        return {"cluster": self.random.choice(NAMES)} | dict(self.some(optional, 0.8))


def comparable(entry):
    """Leaves out what kubectl prints for fields that are not set, and paths, which it prints unresolved."""
    return {
        name: comparable(value) if isinstance(value, dict) else value
        for name, value in entry.items()
        if value and name not in FILES
    }


def by_name(kubeconfig):
    return {
        (kind, each["name"]): comparable(each[kind])
        for kind in ("cluster", "user", "context")
        for each in kubeconfig.get(f"{kind}s") or ()
    } | {"current": kubeconfig.get("current-context") or ""}


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_files_are_merged_and_a_context_is_chosen_as_by_kubectl(seed, tmp_path, monkeypatch):
    generator = Generator(seed, tmp_path)
    listed, context = generator.listed(), generator.random.choice([None, None, *NAMES[:2]])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", listed)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    async def view(*flags):
        command = await fetch_tools() / "kubectl", "config", "view", "--raw", "-ojson", *flags
        ran = await run(*command, env=GO_SETTINGS | {"KUBECONFIG": listed, "HOME": str(tmp_path)})
        return None if ran.status else json.loads(ran.out)

    if whole := await view():
        assert by_name(merged_kubeconfig(kubeconfig_files(None)) or {}) == by_name(whole)
    else:
        with pytest.raises(BadInput):
            merged_kubeconfig(kubeconfig_files(None))

    if chosen := await view("--minify", "--flatten", f"--context={context or ''}"):
        ours = own_context(None, context)
        assert ours.name == chosen["current-context"]
        assert ours.namespace == chosen["contexts"][0]["context"].get("namespace", "default")
        assert comparable(ours.cluster) == comparable(chosen["clusters"][0]["cluster"])
        assert comparable(ours.user) == comparable(chosen["users"][0]["user"] if chosen["users"] else {})
    else:
        with pytest.raises(BadInput):
            own_context(None, context)
