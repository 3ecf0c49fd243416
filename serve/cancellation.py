"""Ending work that nobody waits for any more."""

import grpc
import numpy as np

from serve.errors import ServiceError


class Cancelled(ServiceError):
    def __init__(self) -> None:
        super().__init__("the caller has gone", grpc.StatusCode.CANCELLED)


class Cancellation:
    """Set when a call ends: by its deadline, its client or a shutdown. Kernels watch `flag`."""

    def __init__(self, context: grpc.ServicerContext | None = None) -> None:
        self.flag = np.zeros(1, bool)
        if context and not context.add_callback(self.set):
            self.set()

    def set(self) -> None:
        self.flag[0] = True

    def check(self) -> None:
        if self.flag[0]:
            raise Cancelled
