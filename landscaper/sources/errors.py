"""The errors of a remote, other than a plain BadInput."""

from landscaper.base.errors import NotYet
from landscaper.kube.errors import ApiError


class Unavailable(ApiError):
    """The remote cannot be reached or is failing, so a retry may help."""

    retry_after: float = 0
    """For how many seconds the remote has asked to be left alone."""


class Untrusted(Unavailable):
    """The remote speaks TLS, but its certificate is not accepted."""


class Missing(NotYet):
    """The remote does not have the content. Another repository may have it."""


class Denied(NotYet):
    """The remote refuses access. Other credentials may get it.

    Many registries also say this of a repository that does not exist yet.
    """


class Unauthenticated(Denied):
    """The remote does not accept the credentials at all, or wants some."""
