import shutil
from uuid import uuid4

import pytest

from serve import Client
from serve.process import ServerProcess
from tests.serve.helpers import running


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, lander_model, regression_model):
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(regression_model, folder / "regression.onnx")
    (folder / "lander").mkdir()
    shutil.copy(lander_model, folder / "lander/model.onnx")
    return folder


@pytest.fixture(scope="session")
def server(shared_folder):
    """A real server process, shared by the tests that do it no harm."""
    with ServerProcess(shared_folder, "--log-level=error") as process:
        yield process


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address) as connection:
        yield connection


@pytest.fixture
def name():
    """A unit that no other test uses."""
    return uuid4().hex


@pytest.fixture
def folder(tmp_path, regression_model):
    """A folder of this test's own, with the model `regression`."""
    (tmp_path / "regression").mkdir()
    shutil.copy(regression_model, tmp_path / "regression/model.onnx")
    return tmp_path


@pytest.fixture
def own(folder):
    """A server in this process on `folder`, and a client of it."""
    with running(folder) as pair:
        yield pair
