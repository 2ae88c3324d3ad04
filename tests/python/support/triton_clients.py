"""Sends one set of inputs through each of Triton's transports, most with NVIDIA's client.

A value is an array, sent as it is, or a scalar or flat list, which becomes one row of the type and
shape that the server's metadata declares. Each transport returns the outputs as flat lists.
"""

import atexit
import functools
import os
import queue
from collections import defaultdict
from dataclasses import dataclass

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # Tests start servers while channels are open.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112

import numpy as np
import tritonclient.grpc as grpcclient
import tritonclient.http as httpclient
from serving import BOS, TIMEOUT, strict_json
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

GENERATING = ["ensemble", "tensorrt_llm_bls", "tensorrt_llm"]


class RefusedError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def prompt_for(model, text, *markers):
    """The scripted server's prompt, as text or as ids."""
    if model == "tensorrt_llm":
        return {"input_ids": [BOS, *text.encode(), *markers]}
    names = ["<s>", "</s>", "<say>", "<two>", "<nan>", "<slow>"]
    return {"text_input": text + "".join(names[marker - BOS] for marker in markers)}


@functools.cache
def declared(server, model):
    return {spec["name"]: spec for spec in server.get(f"/v2/models/{model}").json()["inputs"]}


def arrays(server, model, values):
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            yield name, value
        else:
            spec = declared(server, model)[name]
            array = np.array(value, dtype=triton_to_np_dtype(spec["datatype"]))
            yield name, array.reshape([1, *spec["shape"][1:]])


def inputs_for(client, server, model, values, **options):
    inputs = []
    for name, array in arrays(server, model, values):
        inputs.append(client.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, **options)
    return inputs


def outputs_of(result):
    response = result.get_response()
    if isinstance(response, dict):
        return {o["name"]: result.as_numpy(o["name"]) for o in response["outputs"]}
    return {output.name: result.as_numpy(output.name) for output in response.outputs}


def flat(outputs):
    return {
        name: [v.decode() if isinstance(v, bytes) else v for v in array.flatten().tolist()]
        for name, array in outputs.items()
    }


def http_client(server):
    return httpclient.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=TIMEOUT)


@functools.cache
def grpc_channel(server):
    return grpcclient.InferenceServerClient(server.grpc_address)


atexit.register(grpc_channel.cache_clear)  # A client cannot close once grpc has been unloaded.


def http_infer(server, model, values, outputs=(), binary=True, **options):
    """The outputs as arrays."""
    inputs = inputs_for(httpclient, server, model, values, binary_data=binary)
    asked = [httpclient.InferRequestedOutput(name, binary) for name in outputs] or None
    try:
        with http_client(server) as client:
            return outputs_of(client.infer(model, inputs, outputs=asked, **options))
    except InferenceServerException as error:
        raise RefusedError(int(error.status()), error.message()) from None


def typed(phase):
    """The request parameters for a request_type, if there is one."""
    return {"request_type": phase} if phase else {}


def http_binary(server, model, values, phase=None):
    return flat(http_infer(server, model, values, parameters=typed(phase)))


def http_json(server, model, values, phase=None):
    inputs = [
        {"name": n, "datatype": np_to_triton_dtype(a.dtype), "shape": a.shape, "data": a.tolist()}
        for n, a in arrays(server, model, values)
    ]
    body = {"inputs": inputs, "parameters": typed(phase)}
    reply = checked(server.post(f"/v2/models/{model}/infer", body))
    return {output["name"]: output["data"] for output in reply.json()["outputs"]}


def checked(reply):
    if reply.status != 200:
        raise RefusedError(reply.status, reply.json()["error"])
    return reply


def post_generate(server, model, values, route):
    body = {k: v.flatten().tolist() if isinstance(v, np.ndarray) else v for k, v in values.items()}
    return checked(server.post(f"/v2/models/{model}/{route}", body))


def listed(reply):
    return {k: v if isinstance(v, list) else [v] for k, v in reply.items() if "model_" not in k}


def generate(server, model, values, phase=None):
    return listed(post_generate(server, model, values | typed(phase), "generate").json())


def events(server, model, values):
    reply = post_generate(server, model, values, "generate_stream")
    assert reply.headers["Content-Type"] == "text/event-stream; charset=utf-8"
    *texts, rest = reply.body.decode().split("\n\n")
    assert rest == ""
    assert all(text.startswith("data: ") for text in texts)
    return [listed(strict_json(text.removeprefix("data: "))) for text in texts]


def stacked(responses):
    outputs = defaultdict(list)
    for response in responses:
        for name, values in response.items():
            outputs[name] += values
    return dict(outputs)


def generate_stream(server, model, values, phase=None):
    return stacked(events(server, model, values | typed(phase)))


def grpc_unary(server, model, values, phase=None, **options):
    options["parameters"] = typed(phase)
    inputs = inputs_for(grpcclient, server, model, values)
    try:
        result = grpc_channel(server).infer(model, inputs, client_timeout=TIMEOUT, **options)
    except InferenceServerException as error:
        raise RefusedError(error.status(), error.message()) from None
    return flat(outputs_of(result))


@dataclass
class Response:
    id: str
    outputs: dict
    is_final: bool
    error: str = ""


class Stream:
    """One ModelStreamInfer call, which leaving the block cancels."""

    def __init__(self, server, **metadata):
        self.server = server
        self.requests = queue.SimpleQueue()
        self.client = grpc_channel(server)  # Dropping it would close the channel.
        self.call = self.client._client_stub.ModelStreamInfer(
            iter(self.requests.get, None), metadata=list(metadata.items()), timeout=TIMEOUT
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.call.cancel()
        self.requests.put(None)

    def send(self, model, values, request_id="", **parameters):
        request = grpcclient.service_pb2.ModelInferRequest(model_name=model, id=request_id)
        for tensor in inputs_for(grpcclient, self.server, model, values):
            request.inputs.append(tensor._get_tensor())
            request.raw_input_contents.append(tensor._get_content())
        for name, value in parameters.items():
            kind = "string_param" if isinstance(value, str) else "bool_param"
            setattr(request.parameters[name], kind, value)
        self.requests.put(request)

    def next(self):
        message = next(self.call)
        inner = message.infer_response
        final = inner.parameters["triton_final_response"]
        assert final.WhichOneof("parameter_choice") == "bool_param"
        outputs = flat(outputs_of(grpcclient.InferResult(inner)))
        return Response(inner.id, outputs, final.bool_param, message.error_message)

    def until_final(self, count=1):
        """The responses by id, up to the last of `count` requests."""
        responses = defaultdict(list)
        while count:
            response = self.next()
            responses[response.id].append(response)
            count -= response.is_final
        return responses


def joined(responses, name):
    return "".join(text for response in responses for text in response.outputs.get(name, []))


def grpc_stream(server, model, values, phase=None):
    with Stream(server) as stream:
        stream.send(model, values, **typed(phase))
        responses = stream.until_final()[""]
    if responses[-1].error:
        raise RefusedError(None, responses[-1].error)
    return stacked(response.outputs for response in responses)


TRANSPORTS = [http_json, http_binary, generate, generate_stream, grpc_unary, grpc_stream]
