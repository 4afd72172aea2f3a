"""Translates the address and the revision of a GitRepository or an OCIRepository."""

from landscaper.api.meta.base import Json
from landscaper.formats.folders import inner_path
from landscaper.importers.flux.stack import Found, given


def remote_of(source: Found) -> Json:
    """Returns the fields of a Source's spec that name no Secret."""
    spec, ref = source.spec, source.spec.get("ref") or {}
    url, is_git = str(spec.get("url")).removeprefix("oci://"), source.id.kind == "GitRepository"
    pinned = ref.get("commit") or ref.get("digest") or ref.get("name")
    if not pinned and ref.get("semver"):
        chosen = {"semver": str(ref["semver"])}
    else:
        chosen = given(ref=str(pinned or ref.get("tag") or ref.get("branch") or "master" * is_git))
    remote = (
        {"url": url}
        | chosen
        | given(
            plainHttp=spec.get("insecure") or url.startswith("http://"),
            recurseSubmodules=spec.get("recurseSubmodules"),
            layerSelector=given(mediaType=source.at("layerSelector.mediaType")),
        )
    )
    return {"git" if is_git else "oci": remote} | given(interval=spec.get("interval"), ignore=_ignored(spec))


def _ignored(spec: Json) -> str:
    # A sparse checkout matches by prefix, and Flux takes it before it applies `ignore`.
    sparse = [f"!/{inner_path(str(folder))}*" for folder in spec.get("sparseCheckout") or ()]
    return "\n".join([*["/*"] * bool(sparse), *sparse, spec.get("ignore") or ""]).lstrip("\n")
