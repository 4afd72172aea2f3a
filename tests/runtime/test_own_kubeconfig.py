"""Tests that several files in KUBECONFIG are merged as the real kubectl merges them."""

import json
import os
from base64 import b64decode

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.kube.connection import own_connection
from landscaper.kube.own_kubeconfig import kubeconfig_files, merged_kubeconfig
from tests.tenant import landscaper, run


def kubeconfig(name, port, current, **user):
    """Each file has an entry of its own name, and one called "shared". Nothing connects to these servers."""
    names = name, "shared"
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current,
        "clusters": [{"name": each, "cluster": {"server": f"https://127.0.0.1:{port}"}} for each in names],
        "users": [{"name": each, "user": user or {"token": name}} for each in names],
        "contexts": [
            {"name": each, "context": {"cluster": each, "user": "shared", "namespace": f"{each}-in-{name}"}}
            for each in names
        ],
    }


@pytest.fixture
def files(tmp_path, monkeypatch):
    twice = kubeconfig("twice", 5, "twice")
    contents = {
        "a": yaml.dump(kubeconfig("a", 1, "a")),
        "b": yaml.dump(kubeconfig("b", 2, "b")),
        "shared": yaml.dump(kubeconfig("c", 3, "shared")),
        "undecided": yaml.dump(kubeconfig("d", 4, "")),
        "choice": "current-context: b\nclusters: null\n",
        "empty": "",
        "broken": "[",
        "twice": yaml.dump(twice | {"users": twice["users"] * 2}),
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return tmp_path


async def kubectl(plane, files, *arguments):
    environment = {"KUBECONFIG": os.environ["KUBECONFIG"], "HOME": str(files)}
    return await run(plane.tools / "kubectl", *arguments, env=environment)


@pytest.mark.parametrize(
    ("listed", "context"),
    [
        *((each, None) for each in ("a:b", "b:a", "undecided:shared", "missing:empty::b:a:b", "choice:a:b")),
        ("a:b", "b"),
        ("b:a", "shared"),
    ],
)
async def test_the_same_cluster_user_and_namespace_as_kubectl(plane, files, monkeypatch, listed, context):
    monkeypatch.setenv("KUBECONFIG", listed)
    ran = await kubectl(
        plane, files, "config", "view", "--minify", "--raw", "-ojson", f"--context={context or ''}"
    )
    theirs, ours = json.loads(ran.out), await own_connection(context=context)
    assert ours.server == theirs["clusters"][0]["cluster"]["server"]
    assert ours.namespace == theirs["contexts"][0]["context"]["namespace"]
    assert await ours.authorize(False) == f"Bearer {theirs['users'][0]['user']['token']}"


@pytest.mark.parametrize(
    ("listed", "problem"),
    [
        ("a:broken", "broken: it is not valid YAML"),
        ("a:.", "Is a directory"),
        ("a:twice", "two users"),
        ("undecided:empty", "no current-context"),
        ("missing:empty", "there is no kubeconfig"),
        ("choice:a", "name b"),
    ],
)
async def test_what_kubectl_refuses_is_refused(plane, files, monkeypatch, listed, problem):
    monkeypatch.setenv("KUBECONFIG", listed)
    assert (await kubectl(plane, files, "config", "view", "--minify")).status == 1
    with pytest.raises(BadInput, match=problem):
        await own_connection()


async def test_the_flag_names_one_file_and_replaces_the_list(files, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "a")
    assert (await own_connection("b")).namespace == "b-in-b"
    with pytest.raises(BadInput, match="there is no kubeconfig"):
        await own_connection("a:b")


async def test_paths_are_relative_to_the_file_that_has_the_entry(plane, files, monkeypatch):
    merged = merged_kubeconfig(kubeconfig_files(str(plane.kubeconfig)))
    connection = await own_connection(str(plane.kubeconfig))
    for folder in ("clusters", "users"):
        (files / folder).mkdir()
    cluster = {"server": connection.server, "certificate-authority": "ca.pem"}
    (files / "clusters/ca.pem").write_bytes(
        b64decode(connection.cluster_fields["certificate-authority-data"])
    )
    (files / "clusters/config").write_text(yaml.dump({"clusters": [{"name": "real", "cluster": cluster}]}))

    user = merged["users"][0]["user"]
    status = (
        {"token": user["token"]}
        if "token" in user
        else {
            "clientCertificateData": b64decode(user["client-certificate-data"]).decode(),
            "clientKeyData": b64decode(user["client-key-data"]).decode(),
        }
    )
    version = {"apiVersion": "client.authentication.k8s.io/v1"}
    credential = json.dumps(version | {"kind": "ExecCredential", "status": status})
    plugin = files / "users/login"
    plugin.write_text(f"#!/bin/sh\nprintf '%s' '{credential}'\n")
    plugin.chmod(0o700)
    login = {"exec": version | {"command": "./login", "interactiveMode": "Never"}}
    context = {"name": "real", "context": {"cluster": "real", "user": "real"}}
    content = {"current-context": "real", "contexts": [context], "users": [{"name": "real", "user": login}]}
    (files / "users/config").write_text(yaml.dump(content))

    monkeypatch.setenv("KUBECONFIG", "users/config:clusters/config:a")
    theirs = await kubectl(plane, files, "get", "--raw=/api/v1/namespaces/default")
    ours = await landscaper("list", cwd=files, env=dict(os.environ))
    assert (theirs.status, ours.status) == (0, 0), theirs.err + ours.err
