"""Seven kinds of work for a chat server, over English prose that comes with Python."""

import http.client
import json
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pydoc_data.topics import topics
from typing import Any

from serve_common import HOST

Body = dict[str, Any]

# llama-server's defaults, spelled out for both servers.
SAMPLED: Body = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
TOP_P: Body = {"temperature": 0.8, "top_k": 0, "top_p": 0.9, "min_p": 0}

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "city": {"type": "string"},
        "occupation": {"type": "string"},
        "marital_status": {"enum": ["single", "married", "divorced", "widowed"]},
    },
    "required": ["name", "age", "city", "occupation", "marital_status"],
    "additionalProperties": False,
}
TRADES = "baker nurse pilot teacher farmer lawyer painter chemist tailor plumber judge architect"
PLACES = "Peru Kenya Norway Japan Canada Egypt Poland India Brazil Spain Ghana Vietnam"
QUESTIONS = [
    "Thank you. Which part of that would a beginner find hardest, and why?",
    "Could you give me a different example of the same idea, in a few words?",
    "What is the most common mistake that people make with this, do you think?",
]


def post(port: int, path: str, body: Body) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(HOST, port)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    return connection


@dataclass
class Reply:
    text: str = ""
    tokens: int = 0
    first_token_seconds: float = 0


@dataclass
class Client:
    port: int
    is_ours: bool

    def chat(self, messages: list[Body], fields: Body, tokens: int | None = None) -> Reply:
        """With `tokens`, each choice has exactly that many."""
        body = fields | {"messages": messages, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if tokens:  # Both of these forbid EOS.
            body |= {"min_tokens": tokens} if self.is_ours else {"ignore_eos": True}
            body["max_tokens"] = tokens
        reply = Reply()
        start = time.perf_counter()
        with closing(post(self.port, "/v1/chat/completions", body)) as connection:
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(response.read().decode())
            for line in response:
                event = json.loads(line[6:]) if line.startswith(b"data: {") else {"choices": []}
                for choice in event["choices"]:
                    text = choice["delta"].get("content") or ""
                    if text and not reply.first_token_seconds:
                        reply.first_token_seconds = time.perf_counter() - start
                    reply.text += text
                if event.get("usage"):
                    reply.tokens = event["usage"]["completion_tokens"]
        if tokens and reply.tokens not in (tokens, tokens * fields.get("n", 1)):
            raise RuntimeError(f"asked for {tokens} tokens, and got {reply.tokens}")
        if tokens:  # llama-server counts one choice only.
            reply.tokens = tokens * fields.get("n", 1)
        return reply


@dataclass
class Texts:
    """Prompts that never come twice. `port` is a server of ours, which counts their tokens."""

    port: int
    chance: random.Random
    waves: int = 1
    sentences: list[str] = field(default_factory=list)

    def passage(self, tokens: int) -> str:
        text = ""
        while self.count(text) < tokens:
            if not self.sentences:
                prose = " ".join(" ".join(topics.values()).split())
                found = re.findall(r"(?<=\. )[A-Z][a-z]* [A-Za-z ,-]{40,160}\.", prose)
                self.sentences = sorted(set(found))
                self.chance.shuffle(self.sentences)
            text += self.sentences.pop() + " "
        return text.strip()

    def count(self, text: str) -> int:
        with closing(post(self.port, "/tokenize", {"prompt": text})) as connection:
            return int(json.load(connection.getresponse())["count"])

    def question(self, tokens: int) -> list[Body]:
        """A message that makes a prompt of at least `tokens`: the template and the task add 36."""
        return user(f"{self.passage(tokens - 36)}\n\nExplain this to a beginner.")

    def seed(self) -> Body:
        return {"seed": self.chance.randrange(2**31)}


def user(text: str) -> list[Body]:
    return [{"role": "user", "content": text}]


# A workload makes a round. Given a server, a round does what is not timed, and returns what is.
Timed = Callable[[], list[Reply]]
Round = Callable[[Client], Timed]


def closed_loop(clients: int, calls: list[tuple[list[Body], Body]], tokens: int | None) -> Round:
    def run(client: Client) -> list[Reply]:
        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(lambda call: client.chat(call[0], call[1], tokens), calls))

    return lambda client: lambda: run(client)


def chats(clients: int, calls: int, read: int, written: int, fields: Body) -> "Workload":
    def make(texts: Texts) -> Round:
        asked = [(texts.question(read), fields | texts.seed()) for _ in range(calls * texts.waves)]
        return closed_loop(clients, asked, written)

    return Workload(make, clients * fields.get("n", 1), read + written)


def fill_schema(texts: Texts) -> Round:
    fields = SAMPLED | {"max_tokens": 128}
    fields["response_format"] = {
        "type": "json_schema",
        "json_schema": {"name": "person", "schema": PERSON},
    }
    calls = []
    for _ in range(16):
        trade, place = (texts.chance.choice(words.split()) for words in (TRADES, PLACES))
        asked = user(f"Invent a {trade} who lives in {place}, and describe that person in JSON.")
        calls.append((asked, fields | texts.seed()))
    return closed_loop(4, calls, None)


def copy_passage(texts: Texts) -> Round:
    task = "Repeat the following text exactly, word for word:\n\n"
    calls = [(user(task + texts.passage(256)), {"temperature": 0}) for _ in range(2)]
    return closed_loop(1, calls, 240)


def take_turns(texts: Texts) -> Round:
    openings = [(texts.question(500), SAMPLED | texts.seed()) for _ in range(6)]

    def prepare(client: Client) -> Timed:
        histories = [list(messages) for messages, _ in openings]

        def turn(question: str | None) -> list[Reply]:
            replies = []
            for history, (_, fields) in zip(histories, openings, strict=True):
                history += user(question) if question else []
                replies.append(client.chat(history, fields, 16))
                history.append({"role": "assistant", "content": replies[-1].text})
            return replies

        turn(None)
        return lambda: [reply for question in QUESTIONS for reply in turn(question)]

    return prepare


@dataclass
class Workload:
    make_round: Callable[[Texts], Round]
    sequences: int  # That llama-server needs slots for,
    length: int  # and about the longest of them.


WORKLOADS = {
    "chat": chats(1, 2, 160, 96, TOP_P),
    "many": chats(16, 16, 100, 48, SAMPLED),
    "long": chats(12, 12, 550, 32, SAMPLED),
    "n4": chats(4, 4, 100, 48, SAMPLED | {"n": 4}),
    "schema": Workload(fill_schema, 4, 200),
    "copy": Workload(copy_passage, 1, 560),
    "turns": Workload(take_turns, 6, 700),
}
