"""The service's errors, and how they cross the wire as gRPC statuses."""

import grpc

from evolve import InputError


class ServiceError(Exception):
    """A call that failed for a reason other than bad input. `code` is its gRPC status."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class StartError(Exception):
    """Why a server cannot start, in words for its operator."""


def sendable(text: str) -> str:
    """It may quote a request or a file, and gRPC drops trailers that are oversized or not UTF-8."""
    return text[:600].encode(errors="backslashreplace").decode()


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    """The status and message that tell a client about `error`."""
    message = sendable(str(error))
    if isinstance(error, ServiceError):
        return error.code, message
    if isinstance(error, InputError):
        return grpc.StatusCode.INVALID_ARGUMENT, message
    return grpc.StatusCode.INTERNAL, "the server failed; its log has the cause"


def code_of(number: int) -> grpc.StatusCode:
    return next(code for code in grpc.StatusCode if code.value[0] == number)


def error_of(code: grpc.StatusCode, message: str) -> Exception:
    """The inverse of `status_of`."""
    if code is grpc.StatusCode.INVALID_ARGUMENT:
        return InputError(message)
    return ServiceError(message, code)
