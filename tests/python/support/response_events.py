"""Reads the stream of a response, and holds its events to their order."""

from serving import strict_json

RESPONSES = "/v1/responses"

# For each type of item: the stem of its delta and done events, and the key of its text.
TEXT_EVENTS = {
    "reasoning": ("response.reasoning_text", "text"),
    "message": ("response.output_text", "text"),
    "function_call": ("response.function_call_arguments", "arguments"),
}


def events_of(reply):
    assert reply.headers["Content-Type"].startswith("text/event-stream"), reply.body
    *blocks, rest = reply.body.decode().split("\n\n")
    assert rest == ""
    events = []
    for number, block in enumerate(blocks):
        name, data = block.split("\n")
        event = strict_json(data.removeprefix("data: "))
        assert (name, number) == (f"event: {event['type']}", event["sequence_number"])
        events.append(event)
    return events


def text_of(item):
    return item["arguments"] if item["type"] == "function_call" else item["content"][0]["text"]


def final_response(events):
    """The response of a stream that has not failed. The other events must add up to it."""
    rest = list(reversed(events))

    def take(kind, **expected):
        event = rest.pop()
        assert event["type"] == kind and expected.items() <= event.items(), (event, expected)
        return event

    response = events[-1]["response"]
    for kind in ("response.created", "response.in_progress"):
        start = {"id": response["id"], "status": "in_progress", "output": [], "usage": None}
        assert start.items() <= take(kind)["response"].items()
    for index, item in enumerate(response["output"]):
        stem, key = TEXT_EVENTS[item["type"]]
        part = item.get("content", [None])[0]
        empty = {"status": "in_progress"} | ({"content": []} if part else {"arguments": ""})
        take("response.output_item.added", output_index=index, item=item | empty)
        place = {"output_index": index, "item_id": item["id"]}
        if part:
            place["content_index"] = 0
            assert take("response.content_part.added", **place)["part"]["text"] == ""
        deltas = []
        while rest[-1]["type"] == f"{stem}.delta":
            deltas.append(take(f"{stem}.delta", **place))
        assert "".join(each["delta"] for each in deltas) == text_of(item)
        done = take(f"{stem}.done", **place, **{key: text_of(item)})
        if item["type"] == "message":
            logprobs = [entry for each in deltas for entry in each["logprobs"]]
            assert logprobs == done["logprobs"] == part["logprobs"]
        if part:
            take("response.content_part.done", **place, part=part)
        take("response.output_item.done", output_index=index, item=item)
    take(f"response.{response['status']}")
    assert rest == []
    return response


def response_of(reply):
    """Whether it was streamed or not."""
    assert reply.status == 200, reply.body
    is_whole = reply.headers["Content-Type"] == "application/json"
    return reply.json() if is_whole else final_response(events_of(reply))
