"""The models being served, kept in step with a folder."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from grpc import StatusCode

from evolve import Model, ModelError, announce_compiling
from serve.errors import ServiceError, sendable
from serve.records import to_state
from serve.store import Store
from serve.wire import Array

log = logging.getLogger(__name__)
Value = TypeVar("Value")

TRIED_UNITS = 64  # whose windows a new version of a model must make sense of


class Served(NamedTuple):
    """One version of a model. A call holds on to it, so a reload never changes it in mid-call."""

    name: str
    model: Model


class Stamp(NamedTuple):
    """What changes when a file does."""

    path: Path
    inode: int
    size: int
    modified: int
    status_changed: int


def interface(model: Model) -> dict[str, object]:
    """What clients and stored windows rely on. A new version of a model must keep it."""
    return {
        "inputs": model.inputs,
        "outputs": model.outputs,
        "codings": {name: each.levels or each.kind for name, each in model.codings.items()},
        "data type": model.dtype.name,
        "kind of data": model.learns_from,
    }


class Repository:
    """One thread calls `scan`. The dicts are replaced, never edited, so any thread may read."""

    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store
        self.served: dict[str, Served] = {}
        self.rejected: dict[str, str] = {}
        self._handled: dict[str, list[Stamp]] = {}
        self._last_seen = self._look()
        self.scan()

    def get(self, name: str) -> Served:
        """Names are looked up among those found in the folder, and never become paths."""
        if served := self.served.get(name):
            return served
        if reason := self.rejected.get(name):
            message = f"model {name!r} is not served: {reason}"
            raise ServiceError(message, StatusCode.FAILED_PRECONDITION)
        known = ", ".join(sorted(self.served)) or "none"
        raise ServiceError(f"unknown model {name[:80]!r}; served: {known}", StatusCode.NOT_FOUND)

    def scan(self) -> None:
        """Act on the files that have changed, and then stayed the same since the last scan."""
        try:
            seen = self._look()
        except OSError as error:  # such as no file descriptor to spare
            log.warning("cannot look into %s: %s", self._folder, error.strerror)
            return
        for name in sorted(seen.keys() | self._handled.keys()):
            stamps = seen.get(name)
            if stamps == self._handled.get(name) or stamps != self._last_seen.get(name):
                continue
            if stamps is None:
                self._withdraw(name)
                continue
            self._handled[name] = stamps
            try:
                with announce_compiling(log.info):
                    self._load(name, stamps)
            except ServiceError as error:
                if error.code is not StatusCode.DATA_LOSS:
                    self._handled[name] = []  # a passing fault of the store, so try again
                self._reject(name, str(error))
            except ModelError as error:
                self._reject(name, str(error))
            except Exception:  # no file may take the other models down
                log.exception("model %r failed to load", name)
                self._reject(name, "it failed to load; the server's log has the cause")
        self._last_seen = seen

    def _look(self) -> dict[str, list[Stamp]]:
        found: dict[str, list[Stamp]] = {}
        for path in sorted([*self._folder.glob("*.onnx"), *self._folder.glob("*/model.onnx")]):
            name = path.stem if path.parent == self._folder else path.parent.name
            try:
                if path.is_file() and name.isprintable() and not name.startswith("."):
                    at = path.stat()
                    stamp = Stamp(path, at.st_ino, at.st_size, at.st_mtime_ns, at.st_ctime_ns)
                    found.setdefault(name, []).append(stamp)
            except OSError:  # gone since the listing
                continue
        return found

    def _load(self, name: str, stamps: list[Stamp]) -> None:
        if len(stamps) > 1:
            raise ModelError(f"both {name}.onnx and {name}/model.onnx exist; remove one")
        model = Model.load(stamps[0].path)
        model.warm_up()  # before it takes the place of the last good file
        kept, units = self._store.model_file(name)
        if model.to_bytes() != kept:
            if units or name in self.served:
                self._check_compatible(name, self._earlier(name, kept), model)
            self._store.keep_model_file(name, model.to_bytes())
        self._serve(name, model)
        self.rejected = _without(self.rejected, name)

    def _check_compatible(self, name: str, old: Model, new: Model) -> None:
        had, has = interface(old), interface(new)
        if not old.learns_from:  # then no client sends any, and no unit holds any
            del had["kind of data"]
        changes = (
            f"{what}: {has[what]}, not {had[what]}" for what in had if has[what] != had[what]
        )
        if why := next(changes, "") or new.adapter.misreads(old.adapter, self._windows(name, new)):
            raise ModelError(
                f"it is incompatible with the model that it replaces ({why}); serve it under "
                "another name"
            )

    def _earlier(self, name: str, kept: bytes) -> Model:
        try:
            return self.served[name].model if name in self.served else Model(kept)
        except ModelError as error:
            raise ModelError(f"the store's copy of the earlier file is damaged: {error}") from None

    def _windows(self, name: str, model: Model) -> Iterator[Array]:
        for unit in self._store.names(name, "", TRIED_UNITS):
            with suppress(ServiceError):  # a damaged unit has no say
                if len(rows := to_state(model, unit, *self._store.unit(name, unit)).rows):
                    yield rows

    def _serve(self, name: str, model: Model) -> None:
        self.served = self.served | {name: Served(name, model)}
        log.info("serving model %r (%s, sha256 %.12s)", name, model.problem, model.digest)

    def _reject(self, name: str, reason: str) -> None:
        if self.rejected.get(name) == (reason := sendable(reason)):
            return
        log.error("model %r: file rejected: %s", name, reason)
        self.rejected = self.rejected | {name: reason}
        try:
            # After a restart, the last good file comes from the store.
            if name not in self.served and (kept := self._store.model_file(name)[0]):
                model = Model(kept)
                model.warm_up()
                self._serve(name, model)
        except Exception as error:
            log.error("model %r: its earlier file is unusable too: %s", name, error)

    def _withdraw(self, name: str) -> None:
        del self._handled[name]
        self.served, self.rejected = _without(self.served, name), _without(self.rejected, name)
        log.warning("model %r withdrawn, since its file is gone; its units are kept", name)


def _without(entries: dict[str, Value], name: str) -> dict[str, Value]:
    return {key: value for key, value in entries.items() if key != name}
