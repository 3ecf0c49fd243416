"""A Dask cluster as workers, which need neither the user's code nor the user's files."""

import pickle
import site
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from warnings import catch_warnings, filterwarnings

import cloudpickle
from distributed import Client, KilledWorker

from evolve.errors import RunError, describe

CONNECT_SECONDS = 10
COUNT_SECONDS = 1.0  # for which the scheduler's word on its workers is taken to hold
OURS = ("evolve", "lander_env", "serve")


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, catch_warnings():
        filterwarnings("ignore", "Sending large graph")
        yield Cluster(client)


class Cluster:
    remote = True

    def __init__(self, client: Client) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._shared: dict[Any, Any] = {}
        self._threads, self._counted = 0, -COUNT_SECONDS

    def submit(self, call: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
        shared, *rest = arguments
        held = self._shared.get(shared)
        if held is None or held.status == "error":
            # Scattered data would die with its worker; the scheduler can run a task again.
            held = self._shared[shared] = self._client.submit(_load, _pickles(shared), pure=False)
        future: Future[Any] = self._executor.submit(call, held, *rest)
        return future

    def count(self) -> int:
        return max(self._count(), 1)

    def is_empty(self) -> bool:
        return not self._count()

    def lost(self, error: BaseException) -> bool:
        return isinstance(error, KilledWorker)

    def _count(self) -> int:
        if time.monotonic() > self._counted + COUNT_SECONDS:
            try:
                self._threads = sum(self._client.nthreads().values())
            except Exception as error:  # Dask's errors share no narrower base
                raise RunError(f"the Dask scheduler is gone: {describe(error)}") from error
            self._counted = time.monotonic()
        return self._threads


def _pickles(value: Any) -> list[bytes]:
    """With the user's modules by name and then, if that differs, whole."""
    forms, failure = [], None
    for modules in ([], _users_modules()):
        with ExitStack() as registered:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                forms.append(cloudpickle.dumps(value))
            except Exception as error:  # whatever the user's objects raise
                failure = error
    if failure and not forms:
        raise RunError(f"the problem cannot be sent to a cluster: {describe(failure)}")
    return list(dict.fromkeys(forms))


def _load(forms: list[bytes]) -> Any:
    try:
        return pickle.loads(forms[0])
    except (ImportError, AttributeError):
        return pickle.loads(forms[-1])


def _users_modules() -> list[ModuleType]:
    """Those that are not installed, such as a file in the current folder."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return [
        module
        for name, module in sys.modules.copy().items()
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and module.__name__ == name
        and not file.startswith(installed)
        and name.partition(".")[0] not in OURS
    ]
