"""The model as an MLServer runtime."""

import numpy as np
import session
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Runtime(MLModel):
    async def load(self):
        self.session = session.load()
        return True

    async def predict(self, payload):
        x = np.array(payload.inputs[0].data.root, np.float32).reshape(payload.inputs[0].shape)
        (y,) = self.session.run(None, {"input": x})
        return InferenceResponse(
            model_name=self.name, outputs=[NumpyCodec.encode_output("output", y)]
        )
