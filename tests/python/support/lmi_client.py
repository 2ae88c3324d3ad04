"""Plain HTTP calls to the LMI routes."""

from serving import strict_json

PATH = "/invocations"


def lines_of(reply):
    """The objects of a stream, in either framing."""
    assert reply.status == 200, reply.body
    if reply.headers["Content-Type"] == "application/jsonlines":
        prefix, end = "", "\n"
    else:
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        prefix, end = "data: ", "\n\n"
    *lines, rest = reply.body.decode().split(end)
    assert rest == "" and all(line.startswith(prefix + "{") for line in lines)
    return [strict_json(line.removeprefix(prefix)) for line in lines]


def invoke(server, inputs, **parameters):
    reply = server.post(PATH, {"inputs": inputs, "parameters": parameters})
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json"), reply.body
    return reply.json()


def stream(server, inputs, **parameters):
    return lines_of(server.post(PATH, {"inputs": inputs, "parameters": parameters, "stream": True}))


def token_ids(server, inputs, **parameters):
    reply = invoke(server, inputs, details=True, **parameters)
    return [token["id"] for token in reply["details"]["tokens"]]


def all_texts(reply):
    return [each["generated_text"] for each in (reply, *reply["details"]["best_of_sequences"])]
