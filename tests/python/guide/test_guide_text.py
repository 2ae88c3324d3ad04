"""Regex, choice, EBNF and structural tag guides."""

import json
import random
import re

import pytest
from guide_probe import finished


def random_pattern(rng, depth):
    atoms = ["a", "b", "1", ".", '"', r"\\", r"\d", r"\D", r"\W", r"\s", r"\S", "[^a]", r"[^\w ]"]
    atoms += ["[a-c1]", "é", "[^é]", "[à-\u4e00]", "[\u0800-\U00010400]", r"\x41", r"[\^a]"]
    parts = []
    for _ in range(rng.randint(1, 3)):
        nested = depth and rng.random() < 0.3
        atom = f"({random_pattern(rng, depth - 1)})" if nested else rng.choice(atoms)
        parts.append(atom + rng.choice(["", "", "?", "{2}", "{1,3}"] + ["*", "+?"] * (not nested)))
    return "".join(parts) + (f"|{random_pattern(rng, 0)}" if rng.random() < 0.2 else "")


@pytest.mark.parametrize("in_json", [False, True])
def test_random_patterns_agree_with_python(ask, in_json):
    rng = random.Random(2)
    matched = 0
    for _ in range(80):
        pattern = rng.choice(["", "^", "^", "^(?!a)", "^(?=.?$|..)", "(?!^)", "(?!^a)", "(^|b)"])
        pattern += random_pattern(rng, 1) + rng.choice(["", "$"])
        match = re.compile(pattern).search if in_json else re.compile(pattern).fullmatch
        texts = ["".join(rng.choices('ab1 "\\', k=rng.randint(0, 4))) for _ in range(40)]
        if in_json:
            guide = json.dumps({"pattern": pattern})
            reply = ask("json", guide, samples=10, max_tokens=60, texts=[*map(json.dumps, texts)])
        else:
            reply = ask("regex", pattern, samples=10, max_tokens=60, texts=texts)
        expected = [bool(match(text)) for text in texts]
        if "error" in reply:
            assert not any(expected), (pattern, reply)
            continue
        assert reply["accepts"] == expected, pattern
        for answer in finished(reply):
            assert match(json.loads(answer) if in_json else answer), (pattern, answer)
            matched += 1
    assert matched > 400


@pytest.mark.parametrize(
    "pattern",
    [r"(a|b)*a(a|b){20}", r"[^\n]{600,700}", r"(\w{1,40} ){1,20}", r"[^\"\u2021]{1,1000}"],
)
def test_patterns_too_large_for_an_automaton(ask, pattern):
    texts = finished(ask("regex", pattern, samples=5))
    assert texts
    assert all(re.fullmatch(pattern, text) for text in texts)


@pytest.mark.parametrize(
    "pattern",
    ["a^b", r"a\bb", r"\p{Nope}", r"\p{L", "(?J)a", "(?<=ab)c", "a{,2}", "a**", "(a", "[a", "[b-a]"]
    + [
        "a$b",
        "(?i)*",
        "(?)",
        r"(a)\1",
        "[[:nope:]]",
        "((?!ab).)*c",
        r"(a\b.){1001}",
        r"\u{110000}",
    ],
)
def test_what_a_pattern_cannot_enforce_is_refused(ask, pattern):
    assert "pattern" in ask("regex", pattern)["error"]


def test_choices_are_plain_text(ask):
    choices = ["", "a", 'a"\\\n', ".*", "é\0😀"]
    assert set(finished(ask("choice", choices=choices, samples=400))) == set(choices)


def test_a_grammar_as_people_save_it(ask):
    grammar = '\ufeff# Brackets.\r\n\r\nroot ::= "(" root* ")"\r\n'
    assert ask("grammar", grammar, texts=["(()())", "(()"])["accepts"] == [True, False]


def tags_around(schema):
    """One call in each of the forms that a structural tag may take."""
    tag = {"begin": "<f=a>", "end": "</f>"}
    yield {"structures": [tag | {"schema": schema}], "triggers": ["<f="]}
    for content in {"type": "json_schema", "json_schema": schema}, {"json_schema": schema}:
        tags = [tag | {"content": content}]
        yield {"format": {"type": "triggered_tags", "triggers": ["<f="], "tags": tags}}


@pytest.mark.parametrize(
    "tag", [*tags_around({"anyOf": [{"multipleOf": 4, "minimum": 1}, {"maxLength": 170}]})]
)
def test_a_trigger_commits_to_its_tag(ask, tag):
    good = ["no call", "so <f=a>8</f> and <f=a>12</f>", f'<f=a>"{"é" * 170}"</f>']
    bad = ["<f=a>6</f>", "<f=b>", "<f=a>8", f'<f=a>"{"é" * 171}"</f>']
    reply = ask("structural_tag", json.dumps(tag), texts=good + bad)
    assert reply["accepts"] == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize("tag", [*tags_around({"maxLength": "3"})])
def test_a_schema_in_a_tag_is_checked(ask, tag):
    error = ask("structural_tag", json.dumps(tag))["error"]
    assert re.search(
        "`maxLength` at #/(structures/0/schema|format/tags/0/content/json_schema)", error
    )


def test_formats_nest(ask):
    thought = {"type": "tag", "begin": "<t>", "content": {"type": "any_text"}, "end": "</t>"}
    tag = {
        "format": {"type": "sequence", "elements": [thought, {"type": "regex", "pattern": r"\d"}]}
    }
    reply = ask("structural_tag", json.dumps(tag), texts=["<t>é?</t>4", "<t></t>x"])
    assert reply["accepts"] == [True, False]
