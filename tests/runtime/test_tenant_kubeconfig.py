"""Tests of which kubeconfigs a Target may use. They open no connection."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats.hosts import HostPolicy
from landscaper.kube.tenant_kubeconfig import tenant_connection


def kubeconfig(cluster=None, user=None):
    return {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | (cluster or {})}],
        "users": [{"name": "u", "user": user or {"token": "t\n"}}],
    }


async def test_inline_credentials_are_used():
    assert await tenant_connection(kubeconfig(), HostPolicy()).authorize(False) == "Bearer t"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (kubeconfig(user={"tokenFile": "token"}), "reads a file"),
        (kubeconfig(user={"client-key": "key.pem"}), "reads a file"),
        (kubeconfig(user={"auth-provider": {"name": "x"}}), "runs a plugin"),
        (kubeconfig(user={"token": "a\r\nX-Evil: 1"}), "line break"),
        (kubeconfig(user={"client-certificate-data": "bm9wZQ=="}), "no matching pair"),
        (kubeconfig({"certificate-authority": "ca.pem"}), "reads a file"),
        (kubeconfig({"certificate-authority-data": "bm9wZQ=="}), "holds no certificate"),
        (kubeconfig({"server": "ftp://x"}), "must be a URL"),
        (kubeconfig({"server": "https://other.test"}), "allowed-hosts"),
        (kubeconfig({"proxy-url": "http://other.test"}), "allowed-hosts"),
        (kubeconfig() | {"current-context": "d"}, 'no context "d"'),
        ("just text", "must be a map"),
    ],
)
def test_anything_else_is_refused_with_its_cause(given, cause):
    with pytest.raises(BadInput, match=cause):
        tenant_connection(given, HostPolicy(("127.0.0.1",)))
