"""Grammars, distinct values and decimal steps, against plain enumeration and exact arithmetic."""

import itertools
import json
import random
from decimal import Decimal

import jsonschema
import pytest
from guide_probe import finished

LONGEST = 5
TEXTS = ["".join(text) for n in range(LONGEST + 1) for text in itertools.product("ab", repeat=n)]
COUNTS = {"": (1, 1), "?": (0, 1), "*": (0, 9), "+": (1, 9), "{2}": (2, 2), "{2,3}": (2, 3)}
FLAG = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
TERMINALS = {'"a"': {"a"}, '"b"': {"b"}, '"ab"': {"ab"}, "[ab]": {"a", "b"}, '""': {""}}


def short_texts(rules):
    """Every text of `root` up to LONGEST, by applying the rules until nothing is new."""

    def join(heads, tails):
        return {head + tail for head in heads for tail in tails if len(head + tail) <= LONGEST}

    def repeated(texts, least, most):
        powers = itertools.accumulate([{""}] + [texts] * most, join)
        return set().union(*list(powers)[least:])

    known = TERMINALS | {name: set() for name in rules}
    while True:
        before = {name: set(texts) for name, texts in known.items()}
        for name, sequences in rules.items():
            for sequence in sequences:
                parts = [repeated(known[symbol], *COUNTS[count]) for symbol, count in sequence]
                known[name] |= list(itertools.accumulate(parts, join))[-1]
        if known == before:
            return known["root"]


def test_random_grammars_match_their_texts(ask):
    rng = random.Random(3)
    names = ["root", "x", "y"]
    matched = 0
    for _ in range(150):
        rules = {
            name: [
                [
                    (rng.choice([*TERMINALS, *names]), rng.choice([*COUNTS, "", "", ""]))
                    for _ in range(rng.randint(1, 3))
                ]
                for _ in range(rng.randint(1, 3))
            ]
            for name in names
        }
        ebnf = "\n".join(
            f"{name} ::= " + " | ".join(" ".join(map("".join, parts)) for parts in sequences)
            for name, sequences in rules.items()
        )
        accepts = ask("grammar", ebnf, texts=TEXTS).get("accepts", [])
        assert set(itertools.compress(TEXTS, accepts)) == short_texts(rules), ebnf
        matched += sum(accepts)
    assert matched > 1000


@pytest.mark.parametrize(
    ("ebnf", "good", "bad"),
    [
        ('root ::= name "b"\nname[lazy] ::= [a-z]+', ["ab"], ["aab"]),
        ('root ::= text "."\ntext[max_chars=2] ::= [^.]*', [".", "éé."], ["aaa."]),
        ('root ::= "#" Regex("[0-9]{2}.")', ["#12\n"], ["#1a\n"]),
        ('root ::= Regex("a.", flags="i")', ["Ab"], ["a\n"]),
        ('root ::= Substring("ab", "c", "d")', ["", "abc", "cd"], ["a", "abd"]),
        (
            'root ::= TagDispatch(("<a", x), loop_after_dispatch=false, excludes=("no",))\n'
            'x ::= ">"',
            ["", "<", "n<<a>"],
            ["<a", "<a>.", "a no", "no<a>"],
        ),
    ],
)
def test_macros_and_rule_options(ask, ebnf, good, bad):
    accepts = ask("grammar", ebnf, texts=good + bad)["accepts"]
    assert accepts == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    ("kind", "guide", "text"),
    [
        ("grammar", 'root ::= line+\nline ::= [^\\n]+ "\\n"?', "a line\n" * 700),
        ("grammar", 'root ::= (word " "?)+ "."\nword ::= [a-zA-Z]+', "some word " * 500 + "."),
        ("regex", r"^(\w+\s?){1,100}$", "some word " * 50),
    ],
    ids=["lines", "words", "counted words"],
)
def test_ambiguous_guides_run(ask, kind, guide, text):
    assert ask(kind, guide, texts=[text])["accepts"] == [True]


@pytest.mark.parametrize(
    ("items", "good", "bad"),
    [
        ({"type": "string"}, ['["a", "ab", ""]'], ['["a", "b", "a"]', r'["a", "\u0061"]']),
        (
            {"type": "number"},
            ["[1.0, 10, 1.01]"],
            ["[1, 1.0]", "[1.5, 1.50 ]", "[0, -0]", "[1, 1e0]"],
        ),
        ({"enum": ["é", "è", 1, 12, True]}, ['[true, 12, 1, "è", "é"]'], ['["é", "é"]']),
        ({"type": "integer", "minimum": 1, "maximum": 3}, ["[3, 1, 2]"], ["[3, 1, 3]"]),
        ({"anyOf": [{"const": 1e-7}, {"type": "number"}]}, [], ["[1e-07, 0.0000001]"]),
        ({"type": "boolean"}, ["[true, false]"], ["[true, true]"]),
        (
            {"properties": {"a": {"type": "boolean"}}},
            ['[{}, {"a": true}, {"a": false}]'],
            ['[{"a": true}, { "a":true }]'],
        ),
        (
            {"type": "object"},
            ['[{"a": 1, "b": 2}, {"b": 1, "a": 2}]'],
            ['[{"b": 2, "a": 1}, {"a": 1, "b": 2}]', '[{"a": 1, "b": 2}, {"b": 2, "a": 1}]'],
        ),
        ({"items": {"enum": [0, 1]}, "uniqueItems": True}, ["[[0, 1], [1, 0]]"], ["[[0], [0]]"]),
    ],
)
def test_unique_items_differ_as_values(ask, items, good, bad):
    schema = {"items": items, "uniqueItems": True, "minItems": 2}
    reply = ask("json", json.dumps(schema), samples=30, max_tokens=200, texts=good + bad)
    assert reply["accepts"] == [True] * len(good) + [False] * len(bad)
    assert finished(reply)
    for text in finished(reply):
        jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"items": {"type": "boolean"}, "uniqueItems": True},
        {"items": {"pattern": "^(a|bc)$"}, "uniqueItems": True},
        {"items": {"minimum": 0.5, "maximum": 1, "multipleOf": 0.5}, "uniqueItems": True},
        {"propertyNames": {"enum": ["a", "b"]}},
        {"items": FLAG, "uniqueItems": True},
        {"items": {"type": "array", "items": {"const": 1}, "maxItems": 1}, "uniqueItems": True},
    ],
)
def test_a_minimum_needs_enough_distinct_values(ask, schema):
    kind, keyword = ("array", "minItems") if "items" in schema else ("object", "minProperties")
    schema = schema | {"type": kind}
    if "items" in schema:
        schema["items"] = {"type": "string" if "pattern" in schema["items"] else "number"} | schema[
            "items"
        ]
    texts = finished(ask("json", json.dumps(schema | {keyword: 2}), samples=20))
    assert {len(json.loads(text)) for text in texts} == {2}
    assert "no value" in ask("json", json.dumps(schema | {keyword: 3}))["error"]


def test_only_the_arrays_that_ask_for_it_are_unique(ask):
    numbers = {"type": "array", "items": {"type": "integer"}}
    names = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    schema = {"items": {"anyOf": [names, numbers, names | {"items": {"const": 1}}]}}
    texts = ["[" + ", ".join(['[1], [1, 1], ["a"]'] * 40) + "]", '[["a", "a"]]']
    assert ask("json", json.dumps(schema), texts=texts)["accepts"] == [True, False]
    unique = {"type": "json_schema", "json_schema": numbers | {"uniqueItems": True}}
    tag = {"format": {"type": "sequence", "elements": [{"type": "any_text"}, unique]}}
    texts = ['see ["x [a, a] [1, 2]', 'see ["x [1, 1]']
    assert ask("structural_tag", json.dumps(tag), texts=texts)["accepts"] == [True, False]


@pytest.mark.parametrize("step", ["0.01", "0.3", "2.5", "0.0007", "99991", "12.34"])
def test_multiples_are_exact_in_decimal(ask, step):
    rng = random.Random(4)
    unit = Decimal(step)
    numbers = [unit * rng.randint(-9, 999) + rng.choice([0, 0, unit / 10, 1]) for _ in range(60)]
    schema = f'{{"type": "number", "multipleOf": {step}, "minimum": -1e6, "maximum": 1e9}}'
    reply = ask("json", schema, samples=30, texts=[f"{number.normalize():f}" for number in numbers])
    assert reply["accepts"] == [number % unit == 0 for number in numbers]
    assert {Decimal(text) % unit for text in finished(reply)} == {0}
