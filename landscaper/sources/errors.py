"""The errors of a remote, other than a plain BadInput."""

from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError


class Unavailable(ApiError):
    """The remote cannot be reached or is failing, so a retry may help."""


class Missing(BadInput):
    """The remote does not have the content. Another repository may have it."""
