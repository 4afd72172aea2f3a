"""How a request to an API server can fail."""


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, reason: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class Unreachable(ApiError):
    """No answer came, so a write may or may not have happened."""


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object exists already, has changed since it was read, or has a field that another manager owns."""


class Invalid(ApiError):
    """Sending the same again will not help."""


class Expired(ApiError):
    """The resource version is too old to watch or list from."""


class UnknownKind(ApiError):
    pass


_HOPELESS = ("failed to create typed patch", "failed to convert new object", "too large")
_BY_STATUS = {400: Invalid, 404: NotFound, 409: Conflict, 410: Expired, 413: Invalid, 422: Invalid}


def error_from(status: int, message: str, reason: str = "") -> ApiError:
    # Server-side apply answers 500 for an object that does not fit its schema, and so does etcd for its size.
    hopeless = status == 500 and any(words in message for words in _HOPELESS)
    return (Invalid if hopeless else _BY_STATUS.get(status, ApiError))(message, status, reason)
