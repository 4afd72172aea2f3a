"""Reads the user's credentials for a registry from Docker's config.json or its credential helper."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import orjson

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import decoded
from landscaper.sources.access import DOCKER_HUB, Credentials

_HUB_ADDRESS = "https://index.docker.io/v1/"
_NONE_STORED = "credentials not found"


@cache
def docker_login(host: str) -> Credentials:
    file = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    if not file.exists():
        return Credentials()
    text, address = decoded(file.read_bytes(), str(file)), _HUB_ADDRESS if host in DOCKER_HUB else host
    try:
        config = orjson.loads(text)
        helper = (config.get("credHelpers") or {}).get(address, config.get("credsStore"))
    except (AttributeError, ValueError):
        raise BadInput(f"{file} is no Docker configuration") from None
    found = _run_helper(f"docker-credential-{helper}", address) if helper else None
    return Credentials.from_secret(found or {".dockerconfigjson": text.encode()}, host)


def _run_helper(helper: str, address: str) -> dict[str, bytes] | None:
    if not shutil.which(helper):
        raise BadInput(f"Docker's config.json names the program {helper}, which is not installed")
    # The helper inherits the user's environment and terminal, as it may use a keychain or a cloud login.
    ran = subprocess.run([helper, "get"], input=address, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode:
        if _NONE_STORED in ran.stdout:
            return None
        raise BadInput(f"{helper} has failed: {ran.stdout.strip() or f'status {ran.returncode}'}")
    try:
        response = orjson.loads(ran.stdout)
        keys = {"username": response["Username"].encode(), "password": response["Secret"].encode()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{helper} did not answer with a Username and a Secret") from None
    if keys["username"] == b"<token>":
        raise BadInput(f"the credentials for {address} are an identity token; use a password")
    return keys
