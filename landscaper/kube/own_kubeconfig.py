"""Reads the process's own kubeconfig files, and merges them as kubectl does."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from landscaper.api.meta.base import Json
from landscaper.base.errors import BadInput, located, suggestion
from landscaper.formats import yaml
from landscaper.formats.folders import decoded

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PEM_FIELDS = ("certificate-authority", "client-certificate", "client-key")
_PATH_FIELDS = (*_PEM_FIELDS, "tokenFile")
_POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class OwnContext:
    """One context, with the content of its certificate files inline."""

    name: str | None
    origin: str
    namespace: str
    cluster: Json
    user: Json = field(repr=False)


def own_context(explicit: str | None, name: str | None) -> OwnContext:
    """Returns the named or the current context. A pod without a kubeconfig uses its service account."""
    files = kubeconfig_files(explicit)
    listed = os.pathsep.join(map(str, files))
    if not (merged := merged_kubeconfig(files)):
        if not explicit and not name and os.environ.get("KUBERNETES_SERVICE_HOST"):
            return _pod_context()
        raise BadInput(
            f"there is no kubeconfig at {listed}; set KUBECONFIG, or start a cluster with `landscaper up`"
        )
    origin = f"the kubeconfig {listed}"
    if not (name := name or str(merged["current-context"])):
        raise BadInput(f"{origin} has no current-context; choose one with --context")
    with located(f"cannot use {origin}"):
        context = _named(merged, "contexts", name)
        cluster = _inline(_named(merged, "clusters", context.get("cluster")))
        user = _inline(_named(merged, "users", context["user"])) if context.get("user") else {}
        _refuse_contradictions(cluster, user)
    return OwnContext(name, origin, str(context.get("namespace") or "default"), cluster, user)


def _pod_context() -> OwnContext:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    origin, server = "the pod's service account", f"https://{f'[{host}]' if ':' in host else host}:{port}"
    with located(f"cannot use {origin}"):
        cluster = _inline({"server": server, "certificate-authority": _POD_ACCOUNT / "ca.crt"})
        namespace = os.environ.get("POD_NAMESPACE") or _content(_POD_ACCOUNT / "namespace").decode().strip()
    return OwnContext(None, origin, namespace, cluster, {"tokenFile": str(_POD_ACCOUNT / "token")})


def _named(merged: Json, section: str, name: object) -> Json:
    kind = _SECTIONS[section]
    entries = {each["name"]: each[kind] for each in merged[section]}
    if (wanted := str(name or "")) not in entries:
        raise BadInput(f"it has no {kind} with the name {wanted}{suggestion(wanted, entries)}")
    return dict(entries[wanted])


def _inline(entry: Json) -> Json:
    for name in filter(entry.get, _PEM_FIELDS):
        if entry.get(f"{name}-data"):
            raise BadInput(f"it has both `{name}` and `{name}-data`")
        entry = entry | {f"{name}-data": base64.b64encode(_content(Path(entry[name]))).decode()}
    return entry


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None


def _refuse_contradictions(cluster: Json, user: Json) -> None:
    if not cluster.get("server"):
        raise BadInput("its cluster has no `server`")
    for entry, one, other in (
        (cluster, "certificate-authority-data", "insecure-skip-tls-verify"),
        (user, "token", "username"),
        (user, "exec", "auth-provider"),
    ):
        if entry.get(one) and entry.get(other):
            raise BadInput(f"`{one.removesuffix('-data')}` and `{other}` exclude each other")


def kubeconfig_files(explicit: str | None) -> list[Path]:
    """Returns the files to read: that of `--kubeconfig`, or those in KUBECONFIG, or the default."""
    if explicit:
        return [Path(explicit).expanduser()]
    if listed := os.environ.get("KUBECONFIG"):
        return [Path(each) for each in listed.split(os.pathsep) if each]
    return [Path.home() / ".kube" / "config"]


def merged_kubeconfig(files: list[Path]) -> Json | None:
    """Returns the merged content, with absolute paths, or None if every file is missing or empty.

    The first file that sets `current-context` wins. So does the first that has a cluster, user or context of
    some name, with its whole entry.
    """
    current = ""
    entries: dict[str, Json] = {section: {} for section in _SECTIONS}
    for file in files:
        with located(f"cannot use the kubeconfig {file}"):
            content = _read(file)
            current = current or content.get("current-context") or ""
            for section in _SECTIONS:
                entries[section] = _entries(content, section, file.absolute().parent) | entries[section]
    if not current and not any(entries.values()):
        return None
    return {"current-context": current} | {
        section: [{"name": name, kind: entry} for name, entry in entries[section].items()]
        for section, kind in _SECTIONS.items()
    }


def _read(file: Path) -> Json:
    try:
        # kubectl reads only the first document.
        first = next(iter(yaml.documents(decoded(file.read_bytes(), file.name))), None)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise BadInput(error.strerror) from None
    except yaml.YamlError as error:
        raise BadInput(f"it is not valid YAML at line {error.line}") from None
    if not isinstance(content := first.value if first else None, dict | None):
        raise BadInput("it must be a map")
    return content or {}


def _entries(content: Json, section: str, folder: Path) -> Json:
    listed, found = content.get(section) or [], dict[str, Any]()
    kind = _SECTIONS[section]
    if not isinstance(listed, list):
        raise BadInput(f"{section} must be a list")
    for each in listed:
        if not isinstance(each, dict) or not isinstance(entry := each.get(kind) or {}, dict):
            raise BadInput(f"each entry of {section} must be a map with a name and a {kind}")
        if (name := str(each.get("name") or "")) in found:
            raise BadInput(f'it has two {section} with the name "{name}"')
        found[name] = _with_absolute_paths(entry, folder)
    return found


def _with_absolute_paths(entry: Json, folder: Path) -> Json:
    def absolute(path: object) -> str:
        return os.path.normpath(folder / str(path))

    entry = entry | {name: absolute(entry[name]) for name in _PATH_FIELDS if entry.get(name)}
    plugin = entry.get("exec")
    # A command without a separator is looked up in PATH.
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": absolute(plugin["command"])}
    return entry
