"""JSON Schema guides against the jsonschema package and Pydantic."""

import datetime
import decimal
import enum
import json
import random
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from conformance import find_fault
from guide_models import EXAMPLES, Article, Invoice

DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
A = {"properties": {"a": INTEGER}}


def sampled(schema, reply):
    """The finished answers, each checked."""
    assert not {"error", "failure"} & set(reply), (schema, reply)
    texts = [sample["text"] for sample in reply["samples"] if sample["finish_reason"] == "stop"]
    for text in texts:
        assert find_fault(schema, text) is None, (schema, text)
    return texts


# A schema, values that it must allow, and texts that it must not.
CASES = [
    ({"type": "integer", "multipleOf": 4}, [0, -8, 1024], ["6", "-2", "04"]),
    ({"allOf": [{"multipleOf": 60000}, {"multipleOf": 40000}]}, [0, 120000], ["60000"]),
    ({"multipleOf": 5000, "minimum": 1}, [15000], ["0", "7000"]),
    ({"type": "number", "multipleOf": 0.25}, [1.75, 2, -0.5], ["0.3"]),
    ({"exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0.001, 0.999], ["0", "1.0", "0." + "9" * 20]),
    ({"minimum": -1.5, "maximum": 12.25}, [-1.5, 0, 9, 12.25], ["-1.51", "12.251", "13", "1e2"]),
    (
        {"minimum": 0, "exclusiveMaximum": 0.3},
        [0.29999999999999993, 1e-05, 2.5e-30],
        ["0.29999999999999999", "0.30000000000000004", "9e-1", "-1e-5", "1e0"],
    ),
    ({"exclusiveMinimum": 0.1}, [0.10000000000000002, 6.02e23], ["0.100000000000000001", "1e-2"]),
    ({"exclusiveMaximum": -2}, [-2.0000000000000004], ["-2.0000000000000001", "-1e0", "-2"]),
    (DRAFT4 | {"maximum": 3, "exclusiveMaximum": True}, [2.9], ["3"]),
    (INTEGER | {"maximum": 2**63 - 1}, [2**63 - 1], [str(2**63)]),
    (INTEGER | {"maximum": 2 * 10**19 - 1}, [10**19], [str(2 * 10**19)]),
    ({"pattern": "^a+$", "maxLength": 3}, ["aaa"], ['"aaaa"', '""']),
    ({"pattern": "b"}, ["abc"], ['"ac"']),
    ({"pattern": '^["\\\\\\n]+$'}, ['"\\\n'], ['"""', '"\n"']),
    ({"minLength": 2, "maxLength": 2}, ["é😀", '"\n'], ['"a"', '"abc"', '"a\t"', r'"\n"']),
    (
        {"minLength": 3, "maxLength": 170},
        ["é" * 170, 'a"b'],
        [f'"{"a" * 171}"', '"' + r"\n" * 171 + '"'],
    ),
    ({"minLength": 500, "maxLength": 600}, ["a" * 600], [f'"{"a" * 499}"', f'"{"a" * 601}"']),
    (
        {"anyOf": [{"prefixItems": [{"maxLength": n}, {"const": n}]} for n in (170, 190)]},
        [["a" * 170, 170], ["a" * 190, 190]],
        [f'["{"a" * 171}", 170]'],
    ),
    (
        {"format": "uri", "minLength": 1, "maxLength": 300},
        ["https://example.org/" + "a%20" * 60],
        [f'"a:{"b" * n}{"%20" * 9}"' for n in range(272, 300)],
    ),
    ({"minLength": 128, "maxLength": 130}, ["a" * 130], [f'"{"a" * 127}"']),
    ({"pattern": "^(a.b|.c)+$", "minLength": 130, "maxLength": 500}, ["cc" * 80], ['"cc"']),
    (STRING, ["\0é"], [r'"\ud800"', r'"\x41"', '"\x01"']),
    (
        {"format": "regex"},
        ["", r"^(?:[A-Z]\w{2,16}|(a|b)+?)\.[^-0-9]*$", r"\b\d{3}-é"],
        ['"("', '"a**"', '"*"', '"[z-a]"', '"a{3,2}"', '"[]"', r'"\\"', '"^*"'],
    ),
    ({"pattern": r"^\p{Lu}\p{Ll}+\b"}, ["Ærøy x", "Ab"], ['"ab"', '"AB"', '"Ab1"']),
    (
        {"format": "hostname"},
        ["xn--bcher-kva.example", ".".join(["a" * 63] * 3 + ["b" * 61])],
        [f'"{"a" * 64}.org"', json.dumps(".".join(["a" * 63] * 3 + ["b" * 62])), '"a-.org"'],
    ),
    (
        {"format": "uri"},
        ["postgres://me:pw@db_1.example:65535/a?b#c", "file:///a/b", "urn:a:b", "classpath:/a"],
        ['"a"', '"//a"', '"http://a b"', '"http://a/%2"'],
    ),
    ({"format": "uri-reference"}, ["", "//a.example/b", "../a:b", "/", "#a"], ['"1:a"']),
    ({"format": "email"}, ["o'neil+a@mail.example.org"], ['"a..b@example.org"', '"a"']),
    ({"format": "date"}, ["2024-02-29", "2000-02-29"], ['"1900-02-29"', '"2023-04-31"']),
    (STRING | {"format": "color", "x-unknown": 1, "description": "", "default": 3}, ["x"], ["3"]),
    ({"properties": {"a": INTEGER}, "required": ["b"]}, [{"a": 1, "b": []}], ['{"a": 1}']),
    (
        {"properties": {"a": INTEGER}, "additionalProperties": STRING},
        [{"a": 1, "ab": "x", "": "y"}],
        ['{"a": 1, "a": "x"}', r'{"\u0061": "x"}'],
    ),
    (
        {"properties": {"n1": {"minimum": 5}}, "patternProperties": {"^n": INTEGER, "s$": STRING}},
        [{"n1": 5, "nx": 1, "as": ""}],
        ['{"n1": 5.5}', '{"ns": 1}'],
    ),
    ({"type": "object", "properties": {}}, [{}, {"k": 1}], ["[]"]),
    ({"allOf": [A], "properties": {"b": INTEGER}}, [{"a": 1, "b": 2}], ['{"a": ""}']),
    ({"properties": {"b": INTEGER}, "allOf": [A]}, [{"b": 2, "a": 1}], ['{"a": ""}']),
    (
        {"required": ["c", "b"], "$ref": "#/$defs/a", "anyOf": [{"properties": {"b": INTEGER}}]}
        | {"$defs": {"a": A}},
        [{"a": 1, "b": 2, "c": 3}],
        ['{"a": 1, "b": 2}'],
    ),
    ({"oneOf": [{"const": n, "title": ""} for n in [*range(1000), 7]]}, [0, 999], ["7", "1000"]),
    (
        {
            "oneOf": [
                {"properties": {"a": INTEGER, "tag": {"enum": [n, n + 1]}}, "required": ["tag"]}
                for n in [*range(0, 200, 2), 5]
            ]
        },
        [{"tag": 4}, {"a": 1, "tag": 199}],
        ['{"tag": 5}', '{"tag": 6}', "{}"],
    ),
    (
        {"maxLength": 120, "pattern": r"^(?:\S+\s+){0,9}\S+$"},
        ["elevenchars " * 9 + "twelve_chars"],
        [f'"{"a" * 121}"', f'"{"a " * 10}a"'],
    ),
    ({"maxLength": 50}, ["\n" * 50], [f'"{"a" * 51}"']),
    ({"propertyNames": {"enum": ["a", "b"]}}, [{"b": 1}], ['{"c": 1}']),
    (
        {"properties": dict.fromkeys("abc", INTEGER), "minProperties": 2, "maxProperties": 2},
        [{"a": 1, "c": 2}],
        ['{"a": 1}', '{"a": 1, "b": 2, "c": 3}'],
    ),
    (
        DRAFT7 | {"properties": dict.fromkeys("ab", INTEGER), "dependencies": {"a": ["b"]}},
        [{}, {"b": 1}, {"a": 1, "b": 1}],
        ['{"a": 1}'],
    ),
    ({"type": "string", "enum": ["a", "bb", 1], "minLength": 2}, ["bb"], ['"a"', "1"]),
    ({"const": {"a": [1, None]}}, [{"a": [1, None]}], ["{}"]),
    (
        {"allOf": [{"minimum": 2}, INTEGER], "anyOf": [{"maximum": 3}, {"const": 9}]},
        [2, 9],
        ["1", "5"],
    ),
    ({"oneOf": [INTEGER, {"type": "number", "minimum": 0}]}, [-1, 0.5], ["1", "1.0"]),
    (
        {"properties": dict.fromkeys("ab", INTEGER), "oneOf": [{"required": [k]} for k in "ab"]},
        [{"a": 1}, {"b": 1}],
        ["{}", '{"a": 1, "b": 1}'],
    ),
    (STRING | {"not": {"enum": ["a"]}}, ["", "ab"], ['"a"', r'"\u0061"']),
    (INTEGER | {"if": {"minimum": 10}, "then": {"multipleOf": 10}}, [7, 20], ["11"]),
    ({"$defs": {"a b": INTEGER}, "$ref": "#/$defs/a%20b", "maximum": 1}, [1], ["2"]),
    *(
        (
            {"$id": "https://example.org/a/root.json", "$ref": reference}
            | {"$defs": {"n": INTEGER | {"$id": "../b/n.json"}}},
            [1],
            ['""'],
        )
        for reference in ["https://example.org/b/n.json", "/b/n.json", "root.json#/$defs/n"]
    ),
    (
        {
            "$id": "https://example.org",
            "$ref": "b/",
            "$defs": {
                name: {"$id": f"{name}/", "$ref": "x", "$defs": {"x": schema | {"$id": "x"}}}
                for name, schema in [("a", STRING), ("b", INTEGER)]
            },
        },
        [1],
        ['""'],
    ),
    (
        {"$defs": {"enum": INTEGER | {"$anchor": "n"}}, "$ref": "#n", "default": {"$anchor": "n"}},
        [1],
        ['""'],
    ),
    ({"type": "array", "items": {"$ref": "#"}, "maxItems": 2}, [[[], [[]]]], ["[1]", "[[],[],[]]"]),
    ({"properties": {"a": {"$ref": "#/properties/b"}, "b": False}}, [{}], ['{"a": 1}']),
    (
        {"prefixItems": [INTEGER, STRING], "items": False, "minItems": 1},
        [[1], [1, ""]],
        ["[]", "[1,1]"],
    ),
    (DRAFT4 | {"items": [INTEGER], "additionalItems": STRING}, [[1, "a"]], ["[1, 1]"]),
    (
        {"items": INTEGER, "minItems": 130, "maxItems": 140},
        [[1] * 140],
        [str([1] * 129), str([1] * 141)],
    ),
    ({"items": {"enum": [1, 1.0, 2]}, "uniqueItems": True}, [[1, 2], [2]], ["[1, 1]", "[1, 1.0]"]),
    ({"items": INTEGER, "contains": {"const": 3}}, [[3, 1]], ["[]", "[1]"]),
]


@pytest.mark.parametrize(("schema", "allowed", "barred"), CASES)
def test_keywords_are_enforced(ask, schema, allowed, barred):
    layouts = [{}, {"indent": 4}, {"separators": (",", ":")}]
    good = [
        json.dumps(value, ensure_ascii=False, **layout) for value in allowed for layout in layouts
    ]
    reply = ask("json", json.dumps(schema), samples=40, texts=good + barred)
    assert sampled(schema, reply)
    assert [text for text, ok in zip(good + barred, reply["accepts"], strict=True) if ok] == good


@pytest.mark.parametrize(
    "name",
    ["date", "time", "date-time", "duration", "email", "hostname", "idn-hostname", "ipv4", "ipv6"]
    + ["uri", "uri-reference", "uri-template", "json-pointer", "relative-json-pointer", "uuid"]
    + ["regex"],
)
def test_formats_are_enforced(ask, name):
    schema = {"format": name}
    assert find_fault(schema, '"{ (no ~"'), "jsonschema lacks the package that checks this format"
    assert len(sampled(schema, ask("json", json.dumps(schema), samples=200))) > 100


@pytest.mark.parametrize(
    ("keyword", "schema"),
    [
        ("multipleOf", {"multipleOf": 0.12345678901}),
        ("pattern", {"pattern": r"(a)\1"}),
        ("maxContains", {"contains": INTEGER, "maxContains": 1}),
        ("minProperties", {"type": "object", "minProperties": 10**9}),
        ("minLength", {"minLength": 10**9}),
        ("minItems", {"minItems": 10**9}),
        ("maxLength", {"maxLength": "3"}),
        ("type", {"type": "text"}),
        ("$ref", {"$ref": "other.json"}),
        ("$ref", {"$ref": "#/properties/a~1b"}),
        ("$dynamicRef", {"$dynamicRef": "#x"}),
        ("unevaluatedProperties", {"allOf": [{}], "unevaluatedProperties": False}),
        ("oneOf", {"oneOf": [INTEGER, INTEGER]}),
        ("enum", {"type": "string", "enum": [1]}),
        ("required", {"required": ["x"], "additionalProperties": False}),
    ],
)
def test_refusals_name_the_keyword_and_its_path(ask, keyword, schema):
    guide = json.dumps({"type": "object", "properties": {"a/b": schema}, "required": ["a/b"]})
    assert f"`{keyword}` at #/properties/a~1b: " in ask("json", guide)["error"]


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [{"$ref": "#"}]},
        {"not": {"$ref": "#"}},
        STRING | {"not": {"$ref": "#"}},
    ],
)
def test_a_schema_that_is_its_own_condition_is_refused_as_such(ask, schema):
    assert "leads back to itself" in ask("json", json.dumps(schema))["error"]


def test_a_saved_file_reads_like_a_clean_one(ask):
    assert ask("json", '\ufeff{\r\n"const": 1\r\n}\r\n\r\n', texts=["1"])["accepts"] == [True]


@pytest.mark.parametrize(
    ("pattern", "start", "end"),
    [
        (r"^[A-Z].*\.$", "A", "."),
        ("Conclusion", "", "Conclusion"),
        ("Conclusion", "Conclusion", ""),
    ],
)
def test_a_length_beside_a_pattern_is_never_lowered(ask, pattern, start, end):
    texts = [f'"{start.ljust(length - len(end), "a")}{end}"' for length in (2000, 2001)]
    reply = ask("json", json.dumps({"maxLength": 2000, "pattern": pattern}), texts=texts)
    assert reply["accepts"] == [True, False]


def test_a_repeated_key_keeps_its_first_place_and_last_value(ask):
    guide = '{"properties": {"b": {"const": 1}, "a": {}, "b": {"const": 2}, "b": {"const": 3}}}'
    reply = ask("json", guide, texts=['{"b": 3, "a": 0}', '{"b": 1}', '{"b": 2}'])
    assert reply["accepts"] == [True, False, False]


def test_many_properties_and_definitions(ask):
    names = [f"p{n}" for n in range(3000)]
    schema = {
        "required": names[::-1500],
        "properties": {name: {"$ref": f"#/$defs/{name}"} for name in names},
        "$defs": {name: {"const": name} for name in names},
    }
    texts = [json.dumps({"p1499": "p1499", "p2999": last}) for last in ("p2999", "p0")]
    assert ask("json", json.dumps(schema), texts=texts)["accepts"] == [True, False]


def random_schema(rng, depth):
    def part():
        return random_schema(rng, depth - 1) if depth and rng.random() < 0.9 else rng.random() < 0.8

    def names():
        return rng.sample(["a", "b", "ab"], rng.randint(1, 2))

    values = [None, True, 0, 1, 1.5, -2, "", "a", "ab", [], [1], {}, {"a": 1}]
    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    counts = [
        f"{side}{what}" for side in ("min", "max") for what in ("Length", "Items", "Properties")
    ]
    makers = {
        "type": lambda: rng.sample(types, rng.randint(1, 4)),
        "enum": lambda: rng.sample(values, 5),
        "const": lambda: rng.choice(values),
        "pattern": lambda: rng.choice(["^a", "b$", r"^\w*$", r"\D", "^.$"]),
        "multipleOf": lambda: rng.choice([0.5, 2, 3]),
        "required": names,
        "properties": lambda: {name: part() for name in names()},
        "patternProperties": lambda: {rng.choice(["^a", "b$"]): part()},
        "dependentRequired": lambda: {"a": names()},
        "dependentSchemas": lambda: {"b": part()},
        "uniqueItems": lambda: True,
        "$ref": lambda: "#/$defs/shared",
        **dict.fromkeys(counts, lambda: rng.randint(0, 2)),
        **dict.fromkeys(
            ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
            lambda: rng.choice([-2, -0.5, 0, 1, 1.5, 10]),
        ),
        **dict.fromkeys(["items", "contains", "additionalProperties", "propertyNames"], part),
        **dict.fromkeys(["not", "if", "then", "else"], part),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], lambda: [part(), part()]),
    }
    common = ["type", "properties", "required"] + ["oneOf", "not"] * bool(depth)
    return {key: makers[key]() for key in rng.sample([*makers, *common * 3], rng.randint(1, 4))}


def test_random_schemas_give_only_valid_answers(ask):
    rng = random.Random(1)
    finished = 0
    for _ in range(300):
        shared = {"type": ["array", "object", "integer"], "items": {"$ref": "#/$defs/shared"}}
        schema = (
            rng.choice([{}, {}, DRAFT7]) | random_schema(rng, 2) | {"$defs": {"shared": shared}}
        )
        reply = ask("json", json.dumps(schema), samples=15, max_tokens=200)
        if "error" in reply:
            assert " at #" in reply["error"], (schema, reply)
        else:
            finished += len(sampled(schema, reply))
    assert finished > 3000


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


class Household(pydantic.BaseModel):
    id: uuid.UUID
    name: str = pydantic.Field(min_length=1, max_length=100)
    since: datetime.date | None
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    colors: set[Color]
    place: tuple[float, float]
    counts: dict[str, int]
    rent: decimal.Decimal


def test_a_pydantic_model_reads_every_answer(ask):
    from openai.lib._pydantic import to_strict_json_schema

    example = {
        "id": str(uuid.UUID(int=7)),
        "name": "Ærø",
        "since": None,
        "pet": {"kind": "dog", "friends": [{"kind": "dog", "friends": []}]},
        "colors": ["red", "blue"],
        "place": [1.5, -2e-07],
        "counts": {"a": 1},
        "rent": "1.50",
    }
    for schema in Household.model_json_schema(), to_strict_json_schema(Household):
        text = json.dumps(example, ensure_ascii=False, indent=2)
        reply = ask("json", json.dumps(schema), samples=30, texts=[text])
        assert reply["accepts"] == [True]
        answers = sampled(schema, reply)
        assert len(answers) > 20
        for answer in answers:
            # Pydantic's schema for a Decimal may allow more strings than the type does.
            Household.model_validate_json(json.dumps(json.loads(answer) | {"rent": 1}))


@pytest.mark.parametrize("model", EXAMPLES)
def test_everyday_pydantic_models(ask, model):
    model.model_validate(EXAMPLES[model])
    schema = model.model_json_schema()
    text = json.dumps(EXAMPLES[model], ensure_ascii=False)
    reply = ask("json", json.dumps(schema), samples=15, texts=[text])
    assert reply["accepts"] == [True]
    answers = sampled(schema, reply)
    assert len(answers) > 5
    # A URL's schema allows any scheme, and Pydantic divides by a step in floating point.
    if model not in (Article, Invoice):
        for answer in answers:
            model.model_validate_json(answer)


@pytest.mark.parametrize(
    "mode",
    [
        ["--random-logits", "--samples", "10"],
        ["--model", "distilbert/distilgpt2", "--max-tokens", "48", "--threads", "1"],
    ],
)
def test_the_conformance_command(tmp_path, mode):
    schemas = [CASES[0][0], {"format": "date"}, Cat.model_json_schema(), {"multipleOf": 0.1}]
    schemas += [{"pattern": r"^\p{Lu}$"}, {"$ref": "other.json"}]
    for index, schema in enumerate(schemas):
        (tmp_path / f"{index}.json").write_text(json.dumps(schema))
    command = [
        sys.executable,
        Path(__file__).parents[1] / "support/conformance.py",
        tmp_path,
        *mode,
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "refused 5.json" in run.stdout
    assert "5 of 6 schemas accepted" in run.stdout
    assert "; 0 invalid; 0 failed" in run.stdout
