"""Agents finish a task on a real model: the openai package, and frameworks as they are installed.

Each is told only where the server is. They send no temperature, so the model samples at 1, with a
fresh seed, and now and then declines to call a tool. It may then try again. An error never may.
"""

import json
import re
import socket
from pathlib import Path

import openai
import pytest
from pydantic import BaseModel

QUESTION = "Use get_weather to tell me the weather in Oslo."
ATTEMPTS = 8
PAGE = Path(__file__).parents[4] / "docs/reference/responses.md"


@pytest.fixture(autouse=True)
def only_our_server(tool_server, monkeypatch):
    """Points the clients at the server, turns tracing off, and fails whoever looks elsewhere."""
    monkeypatch.setenv("OPENAI_BASE_URL", tool_server.url + "/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("no_proxy", "*")
    strays = []

    def guarded(function, address_of):
        def call(*arguments, **keywords):
            if (address := address_of(arguments)) != ("127.0.0.1", tool_server.port):
                strays.append(address)
                raise OSError(f"only the local server may be contacted, not {address}")
            return function(*arguments, **keywords)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda a: a[:2]))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda a: a[1]))
    yield
    assert strays == []


@pytest.fixture
def get_weather():
    def get_weather(city: str) -> str:
        """Gives the current weather in a city."""
        get_weather.cities.append(city)
        return "17 degrees"

    get_weather.cities = []
    return get_weather


def check(get_weather, ask):
    """`ask` runs an agent, and returns its last words."""
    answers = []
    while not (get_weather.cities and "Oslo" in get_weather.cities[0] and "17" in answers[-1]):
        assert len(answers) < ATTEMPTS, answers
        get_weather.cities.clear()
        answers.append(ask())


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_a_tool_loop_through_responses(get_weather, streams):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"type": "function", "name": "get_weather", "description": get_weather.__doc__}
    history = [{"role": "user", "content": QUESTION}]
    body = {"model": "any", "input": history, "tools": [tool | {"parameters": city}]}

    def respond(client):
        if not streams:
            return client.responses.create(**body, temperature=0)
        with client.responses.stream(**body, temperature=0) as stream:
            return stream.get_final_response()

    with openai.OpenAI() as client:
        first = respond(client)
        [call] = first.output
        output = get_weather(**json.loads(call.arguments))
        history += [
            call,
            {"type": "function_call_output", "call_id": call.call_id, "output": output},
        ]
        second = respond(client)
    assert get_weather.cities == ["Oslo"] and "17" in second.output_text
    # The call in the history is the one that the model wrote, token for token.
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def test_the_examples_of_the_manual(tool_server, capsys):
    code = "".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S))
    exec(code.replace("http://127.0.0.1:8000", tool_server.url), {})
    assert "17" in capsys.readouterr().out


def test_instructor():
    import instructor

    class Person(BaseModel):
        name: str
        age: int

    messages = [{"role": "user", "content": "Extract the person: Ann is 31 years old."}]
    client = instructor.from_provider("openai/any")
    people = (client.create(response_model=Person, messages=messages) for _ in range(ATTEMPTS))
    assert ("Ann", 31) in ((person.name, person.age) for person in people)


def test_pydantic_ai(get_weather):
    from pydantic_ai import Agent

    agent = Agent("openai:any", tools=[get_weather])
    check(get_weather, lambda: agent.run_sync(QUESTION).output)


def test_langchain(get_weather):
    from langchain.agents import create_agent

    agent = create_agent("openai:any", tools=[get_weather])
    task = {"messages": [{"role": "user", "content": QUESTION}]}
    check(get_weather, lambda: agent.invoke(task)["messages"][-1].text)


def test_the_agents_sdk(get_weather):
    from agents import Agent, Runner, function_tool

    agent = Agent(name="forecaster", tools=[function_tool(get_weather)])
    check(get_weather, lambda: Runner.run_sync(agent, QUESTION).final_output)
