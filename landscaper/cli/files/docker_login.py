"""Reads the user's credentials for a registry from Docker's config.json or its credential helper."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import orjson

from landscaper.formats.errors import BadInput
from landscaper.formats.folders import decoded
from landscaper.sources.access import Credentials
from landscaper.sources.keyring import DOCKER_HUB, Login, basic

_HUB_ADDRESS = "https://index.docker.io/v1/"
_TOKEN_USER = "<token>"
_NONE_STORED = "credentials not found"


def docker_login(repository: str) -> Credentials:
    """`repository` is a host and a name, such as registry.example.com/platform."""
    file = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    if not file.exists():
        return Credentials()
    text, host = decoded(file.read_bytes(), str(file)).strip() or "{}", repository.partition("/")[0]
    addresses = (_HUB_ADDRESS, *DOCKER_HUB) if host in DOCKER_HUB else (host,)
    try:
        config = orjson.loads(text)
        helpers = config.get("credHelpers") or {}
        helper = next((helpers[each] for each in addresses if each in helpers), config.get("credsStore"))
    except (AttributeError, TypeError, ValueError):
        raise BadInput(f"{file} is no Docker configuration") from None
    if helper and (login := _run_helper(f"docker-credential-{helper}", addresses[0])):
        return Credentials(keyring=(login,))
    return Credentials.from_secret({".dockerconfigjson": text.encode()}, repository)


@cache
def _run_helper(helper: str, address: str) -> Login | None:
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
        user, secret = response["Username"].strip(), response["Secret"].strip()
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{helper} did not answer with a Username and a Secret") from None
    if not secret:
        return None
    return Login(identity_token=secret) if user == _TOKEN_USER else Login(basic(user, secret))
