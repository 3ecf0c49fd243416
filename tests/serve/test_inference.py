"""The Open Inference Protocol, through an unmodified tritonclient."""

from queue import SimpleQueue

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from serve import inference
from tests.serve.helpers import X, samples


@pytest.fixture(scope="module")
def stock(server):
    with triton.InferenceServerClient(server.address) as connection:
        yield connection


def tensor(x, name="input"):
    datatype = triton.np_to_triton_dtype(x.dtype)
    return [triton.InferInput(name, x.shape, datatype).set_data_from_numpy(x)]


def test_health_and_metadata(stock):
    assert stock.is_server_live()
    assert stock.is_server_ready()
    assert stock.is_model_ready("lander")
    assert not stock.is_model_ready("rover")
    assert not stock.is_model_ready("lander", "2")
    assert stock.get_server_metadata().name == "quickstudy"
    described = stock.get_model_metadata("lander")
    assert [(t.name, t.datatype, t.shape) for t in [*described.inputs, *described.outputs]] == [
        ("input", "FP32", [-1, 3]),
        ("output", "FP32", [-1, 1]),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_unit_parameter_selects_an_adapted_copy(stock, client, name, dtype):
    unit, inputs = client.unit("regression", name), tensor(X.astype(dtype))
    inherited = unit.predict(X)
    unit.adapt(*samples(0))
    result = stock.infer("regression", inputs, request_id="7", parameters={"unit": name})
    assert result.get_response().id == "7"
    np.testing.assert_array_equal(result.as_numpy("output"), unit.predict(X), strict=True)
    result = stock.infer("regression", inputs, "1", [triton.InferRequestedOutput("output")])
    np.testing.assert_array_equal(result.as_numpy("output"), inherited)


def test_typed_contents(server, client):
    typed = {"name": "input", "datatype": "FP32", "shape": X.shape}
    request = service_pb2.ModelInferRequest(
        model_name="regression", inputs=[{**typed, "contents": {"fp32_contents": X.ravel()}}]
    )
    with grpc.insecure_channel(server.address) as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        (raw,) = infer(request).raw_output_contents
        assert raw == client.unit("regression", "never adapted").predict(X).tobytes()
        request.raw_input_contents.append(b"12345")
        with pytest.raises(grpc.RpcError, match="more than once"):
            infer(request)
        request.inputs[0].ClearField("contents")
        with pytest.raises(grpc.RpcError, match="whole number"):
            infer(request)


def test_the_stream_outlives_a_bad_request(stock):
    replies = SimpleQueue()
    stock.start_stream(lambda result, error: replies.put(error or result))
    try:
        stock.async_stream_infer("rover", tensor(X))
        stock.async_stream_infer("regression", tensor(X))
        assert "unknown model" in str(replies.get(timeout=20))
        assert replies.get(timeout=20).as_numpy("output").shape == (6, 1)
    finally:
        stock.stop_stream()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_name": "rover"}, "NOT_FOUND.*unknown model"),
        ({"model_version": "2"}, "NOT_FOUND.*version"),
        ({"inputs": tensor(X, "x")}, "INVALID_ARGUMENT.*named 'input'"),
        ({"inputs": tensor(X.astype(np.int32))}, "INVALID_ARGUMENT.*INT32"),
        ({"inputs": tensor(X[:, :3].copy())}, "INVALID_ARGUMENT.*shape"),
        ({"inputs": tensor(X * np.nan)}, "INVALID_ARGUMENT.*NaN"),
        ({"outputs": [triton.InferRequestedOutput("y")]}, "INVALID_ARGUMENT.*unknown output"),
        ({"outputs": [triton.InferRequestedOutput("output", 2)]}, "INVALID_ARGUMENT.*classif"),
        ({"parameters": {"unit": 7}}, "INVALID_ARGUMENT.*string"),
    ],
)
def test_bad_requests(stock, change, message):
    with pytest.raises(triton.InferenceServerException, match=message):
        stock.infer(**{"model_name": "regression", "inputs": tensor(X)} | change)


def test_every_field_is_numbered_and_typed_as_in_tritons_own_definition():
    def fields(message):
        own = {
            (f.full_name, f.number, f.type, isinstance(f.default_value, list))
            for f in message.fields
        }
        return own.union(*map(fields, message.nested_types))

    for name, message in inference.SERVICE.file.message_types_by_name.items():
        assert fields(message) <= fields(
            service_pb2.DESCRIPTOR.pool.FindMessageTypeByName(f"inference.{name}")
        )


def test_the_configuration(stock):
    config = stock.get_model_config("lander", as_json=True)["config"]
    assert config["input"] == [{"name": "input", "data_type": "TYPE_FP32", "dims": ["-1", "3"]}]
    assert config["output"] == [{"name": "output", "data_type": "TYPE_FP32", "dims": ["-1", "1"]}]
    with pytest.raises(triton.InferenceServerException, match="unknown model"):
        stock.get_model_config("rover")
