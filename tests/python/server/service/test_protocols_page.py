"""Runs the examples of docs/reference/protocols.md on a real model."""

import json
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[4] / "docs/reference/protocols.md").read_text()
ROUTES = dict(re.findall(r"^\| (\w+) \| `(/\S+)` \|", PAGE, re.M))
SECTIONS = dict(part.split("\n", 1) for part in PAGE.split("\n## "))
TEXT_OF = {
    "OpenAI": lambda reply: reply["choices"][0]["text"],
    "Triton": lambda reply: reply["text_output"],
    "LMI": lambda reply: reply["generated_text"],
}


@pytest.mark.parametrize(
    ("title", "strategy", "pattern"),
    [
        ("Greedy", "greedy", ".+"),
        ("Sampled", "top_k_top_p", ".+"),
        ("Beam search", "beam_search", ".+"),
        ("Guided", "greedy", r" [a-z]{4,8}\."),
    ],
)
def test_the_three_bodies_agree(real_server, title, strategy, pattern):
    bodies = dict(re.findall(r"^\| (\w+) \| `(\{.*\})` \|$", SECTIONS[title], re.M))
    assert bodies.keys() == ROUTES.keys() == TEXT_OF.keys()
    texts = set()
    for protocol, written in bodies.items():
        body = json.loads(written)
        explained = real_server.post(f"/v1/explain?protocol={protocol.lower()}", body)
        assert explained.json().get("strategy") == strategy, explained.body
        reply = real_server.post(ROUTES[protocol], body)
        assert reply.status == 200, reply.body
        texts.add(TEXT_OF[protocol](reply.json()))
    [text] = texts
    assert re.fullmatch(pattern, text, re.S)


@pytest.mark.parametrize("title", ["Greedy", "Sampled", "Beam search", "Guided"])
def test_a_response_agrees_with_a_chat(real_server, title):
    body = json.loads(re.search(r"^\| OpenAI \| `(\{.*\})` \|$", SECTIONS[title], re.M)[1])
    prompt, format_ = body.pop("prompt"), body.pop("response_format", None)
    chat = body | {"messages": [{"role": "user", "content": prompt}], "response_format": format_}
    [choice] = real_server.post("/v1/chat/completions", chat).json()["choices"]
    reply = real_server.post("/v1/responses", body | {"input": prompt, "text": {"format": format_}})
    assert reply.json()["output"][-1]["content"][0]["text"] == choice["message"]["content"]
