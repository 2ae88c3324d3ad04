"""Tools whose schemas between them use most of what a schema can say, each with a task."""

from typing import Any

STRING, INTEGER, BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def tool(name: str, description: str, required: str = "", **schema: Any) -> dict[str, Any]:
    parameters = {"type": "object", **schema, "required": required.split()}
    return {"name": name, "description": description, "parameters": parameters}


TASKS = [
    (
        "How warm is it in Lisbon, in Celsius?",
        tool(
            "get_weather",
            "The weather in a city",
            "city",
            properties={"city": STRING, "unit": {"enum": ["celsius", "fahrenheit"]}},
            additionalProperties=False,
        ),
    ),
    ("What time is it?", tool("get_time", "The time now", properties={})),
    (
        "What time is it in UTC+2?",
        tool(
            "get_time_at",
            "The time at an offset from UTC",
            "hours",
            properties={"hours": {**INTEGER, "minimum": -12, "maximum": 14}, "long": BOOLEAN},
        ),
    ),
    (
        "Book a table for four on 2031-05-17 under the code AB-123.",
        tool(
            "book-table",
            "Books a table",
            "date guests code",
            properties={
                "date": {**STRING, "format": "date"},
                "guests": {**INTEGER, "minimum": 1, "maximum": 12},
                "code": {**STRING, "pattern": "^[A-Z]{2}-[0-9]{3}$"},
                "note": {**STRING, "minLength": 2, "maxLength": 12},
            },
        ),
    ),
    (
        "Send two pens to 5 Elm Road, zip 10115.",
        tool(
            "shop.order",
            "Orders goods",
            "lines address",
            properties={
                "lines": {
                    "type": "array",
                    "items": {"$ref": "#/$defs/Line"},
                    "minItems": 1,
                    "maxItems": 2,
                },
                "address": {"$ref": "#/$defs/Street"},
                "zip": {"anyOf": [STRING, {"type": "null"}]},
            },
            **{
                "$defs": {
                    "Street": {**STRING, "maxLength": 300},
                    "Line": {
                        "type": "object",
                        "properties": {"item": STRING, "count": {**INTEGER, "minimum": 1}},
                        "required": ["item", "count"],
                        "additionalProperties": False,
                    },
                }
            },
        ),
    ),
    (
        "Set the option `retries` to 3.",
        tool(
            "set_option",
            "Sets an option to any value",
            "value",
            properties={
                "name": {"enum": ["retries", "null", "7", 7, None]},
                "value": {},
                "limit": {"oneOf": [{**INTEGER, "minimum": 10}, {**STRING, "maxLength": 3}]},
            },
        ),
    ),
    (
        "What is the area of a circle of radius 2.5?",
        tool(
            "area",
            "The area of a circle or a square",
            oneOf=[
                {
                    "properties": {"shape": {"const": shape}, size: {"type": "number", **bound}},
                    "required": ["shape", size],
                }
                for shape, size, bound in [
                    ("circle", "radius", {"exclusiveMinimum": 0}),
                    ("square", "side", {"minimum": 1, "maximum": 100}),
                ]
            ],
        ),
    ),
    (
        "Record the scores: ann 3, bo 5.",
        tool("record_scores", "Stores scores by player", additionalProperties=INTEGER),
    ),
    (
        "Evaluate 1 + (2 + 3).",
        tool(
            "add",
            "Adds two terms, each a number or a sum",
            "left right",
            properties={side: {"anyOf": [INTEGER, {"$ref": "#"}]} for side in ("left", "right")},
        ),
    ),
    (
        "Tag the photo as red and green, and make it public.",
        tool(
            "tag_photo",
            "Tags the current photo",
            "tags public",
            properties={
                "tags": {
                    "type": "array",
                    "items": {"enum": ["red", "green", "blue"]},
                    "uniqueItems": True,
                },
                "public": {"type": ["boolean", "null"]},
                "légende": {"type": ["string", "boolean", "number"]},
            },
        ),
    ),
]
TOOLS = [one for _, one in TASKS]
