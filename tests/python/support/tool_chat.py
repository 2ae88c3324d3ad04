"""Tools, and a way to ask through the openai package, for the tests of tools and reasoning."""

import json

from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState


def function_tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    parameters["additionalProperties"] = False
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


WEATHER = function_tool("get_weather", "The weather in a city", city={"type": "string"})
ROLL = function_tool("roll", "Rolls a die", sides={"type": "integer", "minimum": 2, "maximum": 20})
# No grammar can hold a back-reference.
ECHO = function_tool("echo", "Repeats", text={"type": "string", "pattern": r"^(a+)b\1$"})
TOOLS = [WEATHER, ROLL]


def named(tool):
    return {"type": "function", "function": {"name": tool["function"]["name"]}}


def user(content):
    return {"role": "user", "content": content}


def client_of(server):
    return OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0)


def ask(server, messages, stream=False, extra=None, **fields):
    """A completion. The openai package itself puts that of a stream together."""
    messages = [user(messages)] if isinstance(messages, str) else messages
    fields = {"model": "any", "messages": messages, "seed": 1, "max_tokens": 400} | fields
    with client_of(server) as client:
        if not stream:
            return client.chat.completions.create(**fields, extra_body=extra)
        state = ChatCompletionStreamState()
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(**fields, **options, extra_body=extra):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot


def calls_of(choice):
    calls = choice.message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def result_of(call, content):
    return {"role": "tool", "tool_call_id": call.id, "content": content}
