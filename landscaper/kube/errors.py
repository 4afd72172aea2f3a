"""The errors of a request to an API server, and how a Status object becomes one.

Callers decide by an error's type, status, reason and causes, never by its message.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from landscaper.base.errors import shortened

_LONGEST_MESSAGE = 8000


@dataclass(frozen=True)
class StatusCause:
    """One entry of a Status's `details.causes`."""

    reason: str = ""
    field: str = ""
    message: str = ""
    immutable: bool = False
    """Whether the server says that `field` cannot be changed at all."""


class ApiError(Exception):
    def __init__(
        self, message: str, status: int = 0, reason: str = "", causes: tuple[StatusCause, ...] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.causes = causes

    def with_message(self, message: str) -> Self:
        """Returns an error of the same type, status, reason and causes, with another message."""
        return type(self)(message, self.status, self.reason, self.causes)

    @property
    def refused(self) -> bool:
        """Whether the server has turned the request down, as opposed to being busy, away or in a race.

        An admission webhook may deny with any status, and one that cannot be called gives 500.
        """
        return self.status >= 400 and self.status not in (404, 408, 409, 410, 429, 502, 503, 504)

    def has_cause(self, reason: str) -> bool:
        return any(cause.reason == reason for cause in self.causes)


class Unreachable(ApiError):
    """No response came, so a write may or may not have happened."""


class ConnectionOutdated(ApiError):
    """The credentials now lead to what may be another cluster, so the work must start again from them."""


class Forbidden(ApiError):
    """The credentials lack a right, or admission or a quota has denied the request."""


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object exists already, has changed since it was read, or has a field that another manager owns."""


class Invalid(ApiError):
    """The request itself is wrong, so sending it again will not help."""


class Expired(ApiError):
    """The resource version is too old to watch or list from."""


class UnknownKind(ApiError):
    pass


_BY_STATUS = {403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired}


def error_from(status: int, message: str, reason: str = "", details: Any = None) -> ApiError:
    """Makes the error for a Status. Malformed `details` are ignored, because a Target can be any server."""
    listed = details.get("causes") if isinstance(details, dict) else None
    causes = tuple(
        _cause_from(*(str(each.get(name) or "") for name in ("reason", "field", "message")))
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    )
    message = shortened(message, _LONGEST_MESSAGE)
    return _type_of(status, message)(message, status, reason, causes)


def _type_of(status: int, message: str) -> type[ApiError]:
    # The API server offers only text here. It answers 500, with no reason and no causes, when server-side
    # apply gets or finds an object that does not fit its schema, and when an object is too large for etcd.
    permanent = (
        "failed to create typed patch",
        "failed to create typed live",
        "failed to convert new object",
        "too large",
    )
    if status in (400, 413, 422) or (status == 500 and any(words in message for words in permanent)):
        return Invalid
    return _BY_STATUS.get(status, ApiError)


def _cause_from(reason: str, field: str, message: str) -> StatusCause:
    # The API server offers only text here. Kubernetes has no reason code for "immutable": such a field has
    # the same reasons as one that may change in one direction, like the size of a volume or the version of
    # a database. Recreating an object for those would destroy data. Quoted text is the user's own value.
    wording = re.sub(r'"(?:[^"\\]|\\.)*+"?', "", message)
    phrases = ("immutable", "Forbidden: updates to", "may not change", "cannot change", "may not be changed")
    immutable = bool(field) and any(words in wording for words in phrases)
    return StatusCause(reason, field, shortened(message, _LONGEST_MESSAGE), immutable)
