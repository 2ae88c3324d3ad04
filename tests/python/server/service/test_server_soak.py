"""10,000 mixed requests, a fifth of them bad or abandoned: no wrong reply, and flat memory.

For another protocol, add its kinds to GOOD and BAD. A kind takes a Client and checks its reply.
"""

import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmi_client as lmi
import triton_clients as triton
from response_events import RESPONSES, response_of, text_of
from serving import TOOLS_TEMPLATE, Reply, encode_body, read_reply, said_call

REQUESTS = 10_000
CLIENTS = 8
ROUNDS = 5
COMPLETIONS = "/v1/completions"
SEEDED = [
    {"prompt": "a", "max_tokens": 12, "seed": seed, **fields}
    for seed in range(4)
    for fields in (
        {"top_p": 0.9, "n": 2},
        {"top_k": 5, "frequency_penalty": 1},
        {"use_beam_search": True, "n": 2, "best_of": 3},
    )
]


class Client:
    """One kept-alive connection, and the answers that an idle server gave to SEEDED."""

    def __init__(self, server, seed, references):
        self.server = server
        self.random = random.Random(seed)
        self.references = references
        self.connection = server.connection()

    def words(self):
        return "".join(self.random.choices('abc "\\\né€', k=self.random.randint(1, 24)))

    def post(self, path, body, status=200):
        self.connection.request("POST", path, encode_body(body))
        reply = Reply.of(self.connection.getresponse())
        assert reply.status == status, reply.body
        return reply


def texts(reply):
    return [choice["text"] for choice in reply["choices"]]


def completion(client):
    words = [client.words() for _ in range(client.random.randint(1, 3))]
    reply = client.post(COMPLETIONS, {"prompt": [text + "<say>" for text in words]}).json()
    assert texts(reply) == words
    assert reply["usage"]["completion_tokens"] == sum(len(text.encode()) + 1 for text in words)


def streamed_chat(client):
    words = client.words()
    body = {"messages": [{"role": "user", "content": words}], "n": 2, "stream": True}
    contents = ["", ""]
    for event in client.post("/v1/chat/completions", body | {"logprobs": True}).events():
        [choice] = event["choices"]
        contents[choice["index"]] += choice["delta"]["content"]
    assert contents == [words, words]


def seeded(client):
    index = client.random.randrange(len(SEEDED))
    assert texts(client.post(COMPLETIONS, SEEDED[index]).json()) == client.references[index]


def guided(client):
    digit = client.random.randrange(4)
    body = {"response_format": {"type": "regex", "regex": f"{digit}{{3}}"}}
    body["prompt"] = client.words() + "<say>"
    assert texts(client.post(COMPLETIONS, body).json()) == [str(digit) * 3]


def predicted_and_stopped(client):
    words = client.words()
    body = {"prompt": f"{words}END!<say>", "stop": "END"}
    body["prediction"] = {"type": "content", "content": words + "EZ"}
    assert texts(client.post(COMPLETIONS, body).json()) == [words]


def bad_field(client):
    name, value = client.random.choice([("top_p", 2), ("seeed", 1), ("tools", [{}]), ("n", "2")])
    reply = client.post(COMPLETIONS, {"prompt": "a", "stream": True, name: value}, 400)
    assert reply.json()["error"]["param"] == name


def cut_json(client):
    body = encode_body({"prompt": client.words()})
    client.post(COMPLETIONS, body[: client.random.randrange(len(body))], 400)


def bad_http(client):
    with client.server.connect(b"POST /v1/completions HTTP/1.1\r\nno colon\r\n\r\n") as sock:
        assert read_reply(sock).status == 400


def cut_request(client):
    data = client.server.post_head(COMPLETIONS, 100_000) + b" " * 99_999
    client.server.connect(data[: int(len(data) ** client.random.random())]).close()


def abandoned(client):
    stream = client.random.random() < 0.5
    # Short, because the scripted model keeps room for the longest sequence that a slot has held.
    body = {"prompt": "a", "n": 3, "max_tokens": 60, "stream": stream}
    with client.server.send(COMPLETIONS, body) as sock:
        if stream:
            assert sock.recv(12) == b"HTTP/1.1 200"
        if client.random.random() < 0.5:  # Leaves with a reset.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def tool_call(client):
    """One of a few tools, and a text in which the model calls it."""
    name = f"tool{client.random.randrange(4)}"
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    arguments = {"a": client.words()}
    return {"name": name, "parameters": schema}, arguments, said_call(name, arguments)


def chat_with_tools(client):
    function, arguments, said = tool_call(client)
    body = {"messages": [{"role": "user", "content": said}], "tools": [{"function": function}]}
    body["tool_choice"] = client.random.choice(["auto", "required"])
    [choice] = client.post("/v1/chat/completions", body).json()["choices"]
    [call] = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    assert json.loads(call["function"]["arguments"]) == arguments


def response_with_tools(client):
    function, arguments, said = tool_call(client)
    body = {"input": f"<think>hm</think>{said}", "tools": [{"type": "function", **function}]}
    body["stream"] = client.random.random() < 0.5
    reasoning, call = response_of(client.post(RESPONSES, body))["output"]
    assert (text_of(reasoning), call["name"]) == ("hm", function["name"])
    assert json.loads(call["arguments"]) == arguments


def response_with_text(client):
    words = client.words()
    body = {"input": words, "stream": True, "top_logprobs": 1}
    assert [text_of(item) for item in response_of(client.post(RESPONSES, body))["output"]] == [
        words
    ]


def bad_response(client):
    unenforceable = {"type": "function", "name": "f", "strict": True, "parameters": {"$ref": "#/a"}}
    name, value = client.random.choice([("previous_response_id", "a"), ("tools", [unenforceable])])
    reply = client.post(RESPONSES, {"input": "a", "stream": True, name: value}, 400)
    assert reply.json()["error"]["param"] == name


def abandoned_response(client):
    function, _, said = tool_call(client)
    body = {"input": said, "tools": [{"type": "function", **function}], "stream": True}
    with client.server.send(RESPONSES, body) as sock:
        assert sock.recv(12) == b"HTTP/1.1 200"


def triton_echo(client):
    words = client.words()
    send = client.random.choice([triton.generate, triton.generate_stream, triton.grpc_unary])
    inputs = {"text_input": words + "<say>", "max_tokens": 99, "exclude_input_in_output": True}
    assert send(client.server, "ensemble", inputs)["text_output"] == [words]


def triton_grpc_stream(client):
    words = {str(i): client.words() for i in range(3)}
    with triton.Stream(client.server) as stream:
        stream.send("ensemble", {"text_input": "a", "max_tokens": -1}, "bad")
        for name, text in words.items():
            inputs = {"text_input": text + "<say>", "max_tokens": 99, "stream": True}
            stream.send("tensorrt_llm_bls", inputs, name)
        responses = stream.until_final(len(words) + 1)
    assert responses.pop("bad")[0].error.startswith("max_tokens:")
    assert {name: triton.joined(responses[name], "text_output") for name in words} == words


def triton_short_tensor(client):
    tensor = {"name": "input_ids", "datatype": "INT32", "shape": [1, 9], "data": [1]}
    reply = client.post("/v2/models/tensorrt_llm/infer", {"inputs": [tensor]}, 400)
    assert reply.json()["error"].startswith("input_ids:")


def triton_abandoned(client):
    inputs = {"text_input": "a", "max_tokens": 60, "stream": True}
    if client.random.random() < 0.5:
        with client.server.send("/v2/models/ensemble/generate_stream", inputs) as sock:
            assert sock.recv(12) == b"HTTP/1.1 200"
        return
    with triton.Stream(client.server) as stream:
        stream.send("ensemble", inputs)
        assert not stream.next().error


def lmi_echo(client):
    words = client.words()
    streams = client.random.random() < 0.5
    parameters = {"max_new_tokens": 99, "details": True, "stop_sequences": ["END"]}
    body = {"inputs": words + "END<say>", "parameters": parameters, "stream": streams}
    reply = client.post(lmi.PATH, body)
    lines = lmi.lines_of(reply) if streams else [reply.json()]
    tokens = [line["token"] for line in lines] if streams else lines[0]["details"]["tokens"]
    assert "".join(token["text"] for token in tokens) == lines[-1]["generated_text"] == words


def lmi_bad_parameter(client):
    name, value = client.random.choice([("num_beams", 0), ("max_new_tokens", -1), ("detail", 1)])
    reply = client.post(lmi.PATH, {"inputs": "a", "parameters": {name: value}}, 424)
    assert reply.json()["error"].startswith(name + ":")


def lmi_abandoned(client):
    body = {"inputs": "a", "parameters": {"max_new_tokens": 60, "num_beams": 2}, "stream": True}
    with client.server.send(lmi.PATH, body) as sock:
        assert sock.recv(12) == b"HTTP/1.1 200"


GOOD = [completion, streamed_chat, seeded, guided, predicted_and_stopped]
BAD = [bad_field, cut_json, bad_http, cut_request, abandoned]
GOOD += [chat_with_tools, response_with_tools, response_with_text]
BAD += [bad_response, abandoned_response]
GOOD += [triton_echo, triton_grpc_stream]
BAD += [triton_short_tensor, triton_abandoned]
GOOD += [lmi_echo]
BAD += [lmi_bad_parameter, lmi_abandoned]


def run_share(client):
    for i in range(REQUESTS // ROUNDS // CLIENTS):
        client.random.choice(BAD if i % 5 == 0 else GOOD)(client)
    client.connection.close()


def test_soak(start_scripted):
    server = start_scripted(grpc_port=0, chat_template=TOOLS_TEMPLATE)
    references = [texts(server.post(COMPLETIONS, body).json()) for body in SEEDED]
    clients = [Client(server, seed, references) for seed in range(CLIENTS)]
    megabytes = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(ROUNDS):
            list(pool.map(run_share, clients))
            server.wait_for_metrics(
                requests_running=0, requests_waiting=0, cache_tokens_held=0, connections=1
            )
            megabytes.append(server.resident_megabytes())
    print("resident megabytes after each round:", megabytes)
    if "libasan" in Path(f"/proc/{server.process.pid}/maps").read_text():
        return  # ASan's own records grow, and it fails the server's exit on a leak.
    # The first two rounds fill the caches. After them, this allows 350 bytes for each request.
    assert megabytes[-1] - megabytes[1] < 2, megabytes
