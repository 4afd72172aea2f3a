"""How a remote can fail, besides with a plain BadInput."""

from landscaper.formats.errors import BadInput
from landscaper.kube.errors import ApiError


class Unavailable(ApiError):
    """It may pass."""


class Missing(BadInput):
    """Another place may have it."""
