"""Unicode classes, flags and assertions against the regex package."""

import json
import random

import pytest
import regex


def compare(ask, pattern, texts, keyword="pattern", exact=True):
    """Checks `texts` and random answers, and returns how many of both the guide allowed.

    `keyword` is "regex", "pattern", or "not" for a string that must not match. Where dialects
    disagree on a text, the guide may leave it out: then `exact` is false.
    """
    # Its own search skips to a first character, and can ignore case where the pattern does not.
    compiled = regex.compile(pattern if keyword == "regex" else f"(?s:.*)(?:{pattern})(?s:.*)")
    if keyword == "regex":
        reply = ask("regex", pattern, samples=6, max_tokens=30, texts=texts)
    else:
        schema = {"pattern": pattern} if keyword == "pattern" else {"not": {"pattern": pattern}}
        quoted = [json.dumps(text, ensure_ascii=False) for text in texts]
        guide = json.dumps(schema | {"type": "string"})
        reply = ask("json", guide, samples=6, max_tokens=30, texts=quoted)

    def is_valid(text):
        return bool(compiled.fullmatch(text)) != (keyword == "not")

    assert "failure" not in reply, (pattern, keyword, reply)
    if "error" in reply:
        assert regex.search("no (text|value)", reply["error"]), (pattern, keyword, reply)
    accepts = reply.get("accepts", [False] * len(texts))
    allowed = [text for text, ok in zip(texts, accepts, strict=True) if ok]
    if exact:
        assert allowed == [*filter(is_valid, texts)], (pattern, keyword)
    for sample in reply.get("samples", []):
        if sample["finish_reason"] == "stop":
            allowed.append(sample["text"] if keyword == "regex" else json.loads(sample["text"]))
    assert not [text for text in allowed if not is_valid(text)], (pattern, keyword)
    return len(allowed)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", ["a", "Ærø", "漢字", "𐐀"], ["", "a1", "a b", "😀"]),
        ("(?i)yes|no", ["yes", "YeS", "NO"], ["ye", "nö"]),
        ("(?s).{2}", ["\n\n", "é\r"], ["a", "abc"]),
        (r"\bcat\b", ["cat"], ["cats", "Cat"]),
        (r".*\bcat\b.*", ["a cat.", "“cat”", "cat"], ["cats", "a_cat", "écat"]),
        (r"\p{Greek}\p{Script=Han}\p{scx=Hira}\pN", ["α漢ー½"], ["a漢ー½", "α漢ーx"]),
        (r"[\P{L}a][^\p{^Lu}]\p{IsCyrillic}\p{InArrows}", ["1Éж→", "aAЖ←"], ["bAж→", "1éж→"]),
        (r"\p{Emoji_Presentation}\p{Uppercase_Letter}\p{Any}", ["😀A\n"], ["aA\n"]),
        ("(?i)[à-öσ][^a-c]", ["Éd", "ΣD"], ["éB", "×d"]),
        ("a(?i:b(?-i:c)d)e", ["aBcDe"], ["Abcde", "abCde", "abcdE"]),
        ("(a(?i)b)c", ["aBc"], ["abC", "Abc"]),
        (r"(?m)(^\w+$\n?)+", ["a\nbc\n", "a"], ["a\n\nb", "a b"]),
        ("(?x) a + \\  [ ] # b\n c (?#d) ?", ["aa  c", "a  "], ["a c", "a  b"]),
        ("[[:upper:][:digit:]]+[^[:space:]]", ["A1b"], ["a1b", "A1 ", "A:]"]),
        (r"\0[\b]\x41\u00e9", ["\0\bAé"], ["0bAé"]),
        (r"^((?!no).)*$", ["", "on n o"], ["no", "a no b"]),
        (r"^(?:[a-z]|-(?!--))+$", ["a--b", "-"], ["a---b", ""]),
        (r"^(\d{1,3}(\.|$)){4}$", ["1.2.3.44"], ["1.2.3", "1..2.3"]),
        (r"^((?!-)[a-z-]{1,63}(?<!-)\.)+[a-z]{2,6}$", ["a-b.c.de"], ["-a.de", "a.b-.de"]),
        (r"^[a-z](?:[a-z]|-(?=[a-z])){0,38}$", ["a-b", "a" * 39], ["a-", "a--b", "a" * 40]),
        (r"(\b\w+\b\s*){1,100}", ["a bc  d", "a " * 100], [" a", "a " * 101]),
        (r"(?:(?<=^|,)\d+,?)+", ["1,22,3"], ["1,,2"]),
    ],
)
def test_patterns(ask, pattern, good, bad):
    assert [text for text in good + bad if regex.fullmatch(pattern, text)] == good
    compare(ask, pattern, good + bad, "regex")
    compare(ask, pattern, good + bad, "pattern")
    compare(ask, pattern, good + bad, "not", exact=False)


def test_escapes_that_python_lacks(ask):
    assert ask("regex", r"\u{1F600}\x{e9}\cJ", texts=["😀é\n"])["accepts"] == [True]


@pytest.mark.parametrize("name", "dsw")
def test_no_negated_class_holds_what_python_puts_in_the_class(ask, name):
    members = regex.findall(rf"\{name}", "".join(map(chr, range(0x110000))))
    # The ends of each run are where a range of ours would cut into it.
    known = set(map(ord, members))
    ends = [text for text in members if not {ord(text) - 1, ord(text) + 1} <= known]
    assert not any(ask("regex", rf"[^\{name}]", texts=ends)["accepts"])


ATOMS = ["a", "B", "k", "1", " ", r"\n", ".", r"\w", r"\W", r"\s", r"\D", "[a-c]", "[^a]", "é"]
ATOMS += [r"\p{L}", r"\P{L}", r"[\p{N}a]", r"[^\p{Latin}1]", r"\p{Greek}", "[^σK]"]
ASSERTIONS = [r"\b", r"\b", r"\B", "^", "$", "(?<!a)", r"(?<=\w)", "(?!B)", r"(?=\W|$)"]


def random_pattern(rng, depth, in_loop=False):
    parts = []
    for _ in range(rng.randint(1, 3)):
        count = rng.choice(["", "", "", "?", "{2}", "{0,2}", "*", "+"])
        kind = rng.random()
        if kind < 0.25:
            parts.append(rng.choice(ASSERTIONS))
        elif kind < 0.5 and depth:
            opening = rng.choice(["(", "(?:", "(?i:", "(?s:", "(?m:", "(?-i:", "(?sm-i:"])
            inner = random_pattern(rng, depth - 1, in_loop or count in ("*", "+"))
            parts.append(f"{opening}{inner}){count}")
        elif kind < 0.55 and depth and not in_loop:
            parts.append(f"(?{rng.choice('=!')}{random_pattern(rng, 0)})")
        else:
            parts.append(rng.choice(ATOMS) + count)
    return "".join(parts) + (f"|{random_pattern(rng, 0)}" if rng.random() < 0.2 else "")


@pytest.mark.parametrize("keyword", ["regex", "pattern", "not"])
def test_random_patterns_agree_with_the_regex_package(ask, keyword):
    rng = random.Random(keyword)
    allowed = 0
    for _ in range(120):
        pattern = rng.choice(["", "", "(?i)", "(?s)", "(?m)", "(?ims)"]) + random_pattern(rng, 2)
        # Dialects agree on ASCII, but for $ before a newline and \B in an empty text.
        plain = "aAbBk1 -" + "\n" * ("$" not in pattern)
        for alphabet, exact in (plain, True), (plain + "\n\réÉσςΣ\u212a٣—\u00a0", False):
            texts = ["".join(rng.choices(alphabet, k=rng.randint(exact, 4))) for _ in range(25)]
            allowed += compare(ask, pattern, texts, keyword, exact)
    assert allowed > 1200
