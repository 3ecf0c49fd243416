"""The least that a grpcio server can do for a prediction: raw bytes in and out, and no checks."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import session

net = session.load()


def predict(data, context):
    return net.run(None, {"input": np.frombuffer(data, np.float32)[None]})[0].tobytes()


server = grpc.server(ThreadPoolExecutor(4))
server.add_registered_method_handlers(
    "Bare", {"Predict": grpc.unary_unary_rpc_method_handler(predict)}
)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
