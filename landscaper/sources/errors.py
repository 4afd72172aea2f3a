"""The failure of a remote that may pass. One that will not is a BadInput."""

from landscaper.kube.errors import ApiError


class Unavailable(ApiError):
    pass
