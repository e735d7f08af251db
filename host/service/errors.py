"""Why a request was not carried out. The service raises these, and so does its client."""

from ...defs.errors import LightpaceError


class ServiceError(LightpaceError):
    """``status`` is the word in the answer, such as ``CONFLICT``."""

    def __init__(self, http_status: int, status: str, message: str) -> None:
        super().__init__(message)
        self.http_status, self.status = http_status, status


def invalid(message: str, http_status: int = 422) -> ServiceError:
    return ServiceError(http_status, "INVALID", message)


def conflict(message: str) -> ServiceError:
    return ServiceError(409, "CONFLICT", message)
