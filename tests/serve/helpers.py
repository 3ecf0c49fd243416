import time
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks import service
from evolve import Model
from evolve.problems.regression import f
from serve import Client, ServiceError
from serve.address import Address
from serve.server import Server, Settings

LOOPBACK = Address("127.0.0.1", 0)
X = np.random.default_rng(99).uniform(0, 1, (6, 8))


def samples(seed, count=10):
    return service.samples(np.random.default_rng(seed), count)


def measured(count, seed=0):
    """Samples of a real member, where those of `samples` are noise."""
    x = samples(seed, count)[0]
    return x, f(0.9, x)[:, None]


def assert_close(ours, theirs):
    """ONNX Runtime and the kernel round differently."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def another_version(path):
    return service.nudged(Model.load(path), 0.05)


@contextmanager
def running(folder, listen=LOOPBACK, **settings):
    """A real server on loopback, in this process, which starts faster than one of its own."""
    server = Server(Settings(folder, listen, **settings))
    try:
        with Client(str(server.address), retry_for=0) as client:
            yield server, client
    finally:
        server.stop()


@contextmanager
def refused(code, match=None):
    with pytest.raises(ServiceError, match=match) as caught:
        yield
    assert caught.value.code is code


def eventually(holds, seconds=20):
    give_up = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < give_up, "it never came true"
        time.sleep(0.01)
