"""Pydantic models of the kinds that people ask a model to fill in, each with an example."""

import datetime
import enum
import ipaddress
import re
import uuid
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, HttpUrl


class Sentiment(BaseModel):
    label: Literal["positive", "neutral", "negative"]
    confidence: float = Field(ge=0, le=1)
    reason: str = Field(max_length=200)


class Article(BaseModel):
    title: str = Field(min_length=5, max_length=80)
    teaser: str = Field(max_length=120, pattern=r"^(?:\S+\s+){0,9}\S+$")
    summary: str = Field(max_length=2000, pattern=r"^[A-Z].*\.$")
    tags: set[str] = Field(max_length=5)
    source: HttpUrl
    published: datetime.date | None


class Person(BaseModel):
    name: str = Field(max_length=50, pattern=r"^\p{Lu}[\p{L}' -]+$")
    age: int = Field(ge=0, le=130)
    phone: str | None = Field(None, pattern=r"^\+\d{7,15}$")
    answer: str = Field(pattern=r"(?i)^(yes|no)$")


class Line(BaseModel):
    sku: str = Field(pattern=r"^[A-Z]{3}-\d{4}$")
    quantity: int = Field(gt=0, le=1000)
    price: float = Field(ge=0, le=100_000, multiple_of=0.01)


class Invoice(BaseModel):
    id: uuid.UUID
    issued: datetime.datetime
    customer: Person
    lines: list[Line] = Field(min_length=1, max_length=50)
    notes: dict[str, str]


class Protocol(enum.Enum):
    TCP = "tcp"
    UDP = "udp"


class Firewall(BaseModel):
    address: ipaddress.IPv4Address
    ports: set[int]
    protocols: set[Protocol]
    path: re.Pattern[str]


class Search(BaseModel):
    action: Literal["search"]
    query: str = Field(max_length=300)


class Move(BaseModel):
    action: Literal["move"]
    to: tuple[float, float]


class Plan(BaseModel):
    goal: str
    steps: list[Annotated[Search | Move, Field(discriminator="action")]]
    fallback: "Plan | None" = None


PERSON = {"name": "Zoë O'Brien", "age": 41, "phone": "+4712345678", "answer": "Yes"}

EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    Sentiment: {
        "label": "negative",
        "confidence": 0.8500000000000001,
        "reason": 'The reviewer calls the battery "a joke" and has sent the phone back.',
    },
    Article: {
        "title": "Tides move a lighthouse",
        "teaser": "The old tower now stands seventy metres further inland",
        "summary": "The tower was put on rails and moved inland in under five hours. " * 5
        + "Done.",
        "tags": ["coast", "engineering", "Denmark"],
        "source": "https://example.org/news/2019/lighthouse?page=2",
        "published": "2019-10-22",
    },
    Person: PERSON,
    Invoice: {
        "id": "3f2b8c1e-9d4a-4b6f-8e21-0a7c5d9e1f34",
        "issued": "2024-02-29T09:30:00Z",
        "customer": PERSON,
        "lines": [
            {"sku": "PEN-0042", "quantity": 12, "price": 0.07},
            {"sku": "INK-1100", "quantity": 1, "price": 19.99},
        ],
        "notes": {"delivery": "Leave it at the back door.\nRing twice."},
    },
    Firewall: {
        "address": "192.0.2.17",
        "ports": [443, 80, 8080],
        "protocols": ["udp", "tcp"],
        "path": r"^/api/v[1-3]/(users|teams)/\d+$",
    },
    Plan: {
        "goal": "Find a café that is open",
        "steps": [
            {"action": "search", "query": "cafés near the station, open on Sunday"},
            {"action": "move", "to": [59.9111, 10.7528]},
        ],
        "fallback": {"goal": "Go home", "steps": [], "fallback": None},
    },
}
