"""Strings that are fed to an ONNX model as Python objects are never freed.

Symptom: a service that runs a text model grows by every text that it is given.
Cause: the binding takes a new reference to each item of an object array, and does not release it.
Fix: the reference is released once the string has been copied (microsoft/onnxruntime#23105).
"""

import uuid

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

graph = helper.make_graph(
    [helper.make_node("Shape", ["texts"], ["count"])],
    "count_texts",
    [helper.make_tensor_value_info("texts", TensorProto.STRING, [1])],
    [helper.make_tensor_value_info("count", TensorProto.INT64, [1])],
)
model = helper.make_model(graph, ir_version=3, opset_imports=[helper.make_opsetid("", 7)])
session = onnxruntime.InferenceSession(model.SerializeToString())


def step() -> None:
    text = uuid.uuid4().hex * 30
    session.run(None, {"texts": np.array([text], dtype=object)})
