"""Fetches a git commit together with its submodules.

git is never left to follow a submodule, so each address passes the same checks as that of a Source.
"""

from collections import deque
from urllib.parse import urlsplit

from landscaper.api.kinds.source import Pin
from landscaper.base.errors import BadInput, located
from landscaper.formats.folders import check_limits, inner_path
from landscaper.sources.access import AccessPolicy, Credentials
from landscaper.sources.git.repository import Submodule, as_url, git_remote

_MAX_SUBMODULES = 32


async def archive_with_submodules(pin: Pin, credentials: Credentials, policy: AccessPolicy) -> bytes:
    """Returns the tar archives of all the repositories, one after the other."""
    due, archives = deque([Submodule("", pin.url, pin.revision)]), list[bytes]()
    while due:
        path, url, commit = due.popleft()
        own = (
            credentials if _origin(url) == _origin(pin.url) else Credentials(authority=credentials.authority)
        )
        with located(f'the submodule "{path}"' if path else "the repository"):
            async with git_remote(url, own, policy, pin.plain_http) as git:
                archives.append(await git.archive(commit, f"{path}/" if path else ""))
                due += (
                    Submodule(inner_path(f"{path}/{each.path}"), _resolved(url, each.url), each.commit)
                    for each in await git.submodules(commit)
                )
        check_limits(sum(map(len, archives)), 0)
        if len(archives) + len(due) > _MAX_SUBMODULES + 1:
            raise BadInput(f"the repository has more than {_MAX_SUBMODULES} submodules")
    return b"".join(archives)


def _resolved(parent: str, address: str) -> str:
    """As in git, a relative address starts from the parent's as if that were a folder."""
    if not address.startswith(("./", "../")):
        return address
    base, separator = parent.rstrip("/"), "/"
    while address.startswith(("./", "../")):
        step, _, address = address.partition("/")
        if step == "..":
            cut = max(base.rfind("/"), base.rfind(":") if "/" not in base else -1)
            base, separator = base[: max(cut, 0)], base[cut] if cut >= 0 else "/"
    return f"{base}{separator}{address}"


def _origin(address: str) -> tuple[str, str] | None:
    try:
        parts = urlsplit(as_url(address))
    except ValueError:
        return None  # The access policy says what is wrong with the address.
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()
