"""Our Jinja against jinja2, on chosen corners and on seeded random templates."""

import os
import random
import sys
import unicodedata

import pytest
from chat_oracle import Case, differences, expected, render

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

SEED = int(os.environ.get("TOKENDRAW_TEST_SEED", "1"))
VARIABLES = {
    "s": " Héllo, wörld\n",
    "n": 3,
    "x": "outer",
    "xs": [3, 1, 2, 1],
    "d": {"b": 1, "A": [None, 2.5], "items": "it's"},
    "rows": [{"k": "b", "v": 1}, {"k": "A", "v": 0}, {"k": "a"}],
}

CORNERS = [
    "{% for i in xs %}{{ x }}{% set x = i %}{{ x }}{% endfor %}{{ x }}",
    "{% for i in xs %}[{{ x }}]{% endfor %}{% set x = 1 %}",
    "{% macro m() %}[{{ x }}]{% endmacro %}{{ m() }}{% set x = 1 %}{{ m() }}",
    "{% for i in xs %}{% break %}{% else %}else{% endfor %}",
    "{% set c = namespace(n=0) %}{% for i in xs if c.n < 2 %}{% set c.n = c.n + 1 %}.{% endfor %}",
    "{% macro m(a, b=a, c=2) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1, c=3) }}{{ m() }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(50) }}",
    "{{ '%s%s%s' | format(0, *'ab') }}{{ range(*xs[1:3]) | list }}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}",
    "{% set t | upper | trim %} a{{ n }} {% endset %}{{ t }}{% filter title %}a-b c{% endfilter %}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}a",
    r"{{ '\x41\101\u00e9\U0001F600\q\'\0' 'b' }}{{ {'a': {'b': 1}} }}{{ '}}' }}{{ xs.0 }}",
    "{{ d.items() | list }}{{ d['items'] }}{{ d['keys']() | join }}{{ d.get('z', 1) }}",
    "{{ '<' + d | tojson | safe + '&' }}{{ '<' ~ ('>' | safe) }}{{ '<' | e | e }}",
    "{{ d | tojson(indent=1, sort_keys=true) }}{{ d | tojson(separators=(',', ':')) }}",
    "{{ '🙂é\x7f' | tojson(ensure_ascii=true) }}{{ {1: [], none: {}} | tojson(indent='\t') }}",
    "{{ 1e16, 1e15, 0.0001, 0.00001, -0.0, 0.1 + 0.2, 7 // -2, 7 % -2, -7.5 // 2, 2 ** -1 }}",
    "{{ 9007199254740993 == 9007199254740992.0 }}{{ 9007199254740993 > 9007199254740992.0 }}",
    "{{ '%s is %d%%' % ('a', 1) }}{{ '{}{{{k}}}'.format(1, k=2) }}{{ '%s' | format(xs) }}",
    "{{ 'yes' if [] | select else 'no' }}{{ absent is iterable }}{{ absent | length }}",
    "{{ (d | items).type is defined }}{{ d.items.type is defined }}{{ d[(d | items).type] }}",
    "{{ strftime_now('%Y %% é') }}{{ tools, documents, bos_token, eos_token }}",
]


def test_corners(bin_dir):
    cases = [Case(template, variables=VARIABLES) for template in CORNERS]
    assert [case.template for case in cases if "error" in expected(case)] == []
    assert differences(bin_dir, cases) == []


def check(bin_dir, templates, most_refused):
    """We never give another text than jinja2, and seldom refuse what it renders."""
    cases = [Case(template, variables=VARIABLES) for template in templates]
    rendered = sum("text" in reply for reply in render(bin_dir, cases))
    differing = differences(bin_dir, cases)
    assert [each for each in differing if "text" in each[1]] == []
    assert len(differing) <= most_refused * rendered, differing
    assert rendered > len(cases) / 4


def words(text):
    return text.split()


ATOMS = words("""
    0 1 2 -1 -3 7 2.5 0.0 1e20 true false none absent s n xs d rows rows[0] [] () {} '' 'a' '12'
    '-1.5e1' 'l' 'k' range(4) d.values()
""")
ATOMS += ["' a  b '", r"'a\nb\n\nc'", r"""'<"é\'>'""", "['b', 'A', 'a']", "(1, 'a')"]
OPERATORS = [*words("+ - * / // % ~ == != < <= > >= in and or"), "not in"]
FILTERS = words("""
    abs capitalize default(@) default(@,true) e first float indent indent(2,@,@) int int(@)
    items|list join join(@) join(attribute='k') last length list lower max min(attribute='k')
    map('string')|list map(attribute='v',default=@)|list reject|list replace(@,@)
    replace('l',@,1) reverse|list rejectattr('v')|list safe select('gt',@)|list
    selectattr('k','eq',@)|list sort sort(reverse=true) sort(attribute='k') dictsort
    dictsort(true) string sum title tojson tojson(indent=@) trim trim(@) unique|list upper
    format(@)
""")
TESTS = words("""
    defined undefined none boolean integer float number string mapping sequence iterable
    callable true false odd even divisibleby(@) in(@) eq(@) lt(@) sameas(none)
""")
METHODS = words("""
    strip() lstrip(@) rstrip(@) split() split(@) split(none,1) rsplit(@,1) splitlines()
    startswith(@) endswith((@,'a')) find(@) rfind(@) count(@) replace(@,@) join(@) upper()
    lower() title() capitalize() removeprefix(@) removesuffix(@)
""")


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    text = rng.choice(["s", "' a  b '", "'lll'", "'12'"])
    form = rng.choice(
        [
            f"@ {rng.choice(OPERATORS)} @",
            f"(@ {rng.choice(OPERATORS)} @ {rng.choice(OPERATORS)} @)",
            f"@ | {rng.choice(FILTERS)}",
            f"({rng.choice([text, 'xs', 'rows', 'd'])} | {rng.choice(FILTERS)})",
            f"(@ is {rng.choice(['', 'not '])}{rng.choice(TESTS)})",
            f"{text}.{rng.choice(METHODS)}",
            rng.choice(["not @", "-@", "(@ if @)", "(@ if @ else @)", "[@, @]", "{'k': @}"]),
            rng.choice(["(@)[@]", "(@).k", "d.get(@)", "n ** 2"]),
            rng.choice(["s", "xs"])
            + "[{}:{}:{}]".format(*rng.choices(["", "", "1", "-1", "2", "-3", "99"], k=3)),
        ]
    )
    first, *rest = form.split("@")
    return first + "".join(expression(rng, rng.randrange(depth)) + part for part in rest)


def test_random_expressions(bin_dir):
    rng = random.Random(SEED)
    templates = ["{{ [" + expression(rng, rng.randint(1, 3)) + "] }}" for _ in range(6000)]
    check(bin_dir, templates, most_refused=0.06)


def spaced(rng, depth):
    def gap():
        return "".join(
            rng.choices([" ", "\t", "\n", "\n", "\r\n", "\u00a0", "a", "}"], k=rng.randrange(4))
        )

    def tag(kind, body):
        closing = {"{": "}", "%": "%", "#": "#"}[kind]
        before = rng.choice(["", "", "-", "+"])
        after = rng.choice(["", "", "-", "" if kind == "{" else "+"])
        return f"{gap()}{{{kind}{before} {body} {after}{closing}}}{gap()}"

    forms = [
        lambda: tag("{", "n"),
        lambda: tag("#", "note"),
        lambda: tag("%", "set y = 1"),
        lambda: tag("%", "raw") + "{{ a }}" + tag("%", "endraw"),
        lambda: tag("%", "if n") + spaced(rng, depth - 1) + tag("%", "endif"),
        lambda: tag("%", "for i in 'ab'") + spaced(rng, depth - 1) + tag("%", "endfor"),
    ]
    return "".join(form() for form in rng.choices(forms if depth else forms[:3], k=2))


def test_random_whitespace_control(bin_dir):
    rng = random.Random(SEED)
    check(bin_dir, [spaced(rng, 1) for _ in range(1500)], most_refused=0)


def scoped(rng, depth):
    forms = ["{{ @ }},", "{% set @ = @ ~ 1 %}", "{% set @ = 2 %}", "{{ m() if m is defined }}"]
    if depth:
        forms += [
            "{% if @ %}#{% else %}#{% endif %}",
            "{% for @ in 'pq' %}#{{ loop.revindex }}{% endfor %}",
            "{% for i in xs if @ %}#{% if i<3 %}{% continue %}{% endif %}.{% else %}#{% endfor %}",
            "{% set @ %}#{% endset %}",
            "{% macro m(y=@) %}{{ @ }}{% set @ = 3 %}{{ @ }}{% endmacro %}",
            "{% generation %}#{% endgeneration %}",
            "{% filter upper %}#{% endfilter %}",
        ]
    fill = {"@": lambda: rng.choice("xyn"), "#": lambda: scoped(rng, depth - 1)}
    source = "".join(rng.choices(forms, k=rng.randint(1, 3)))
    return "".join(fill[each]() if each in fill else each for each in source)


def test_random_scopes(bin_dir):
    rng = random.Random(SEED)
    check(bin_dir, [scoped(rng, 2) + scoped(rng, 1) for _ in range(800)], most_refused=0)


def test_every_character(bin_dir):
    # Those of Unicode 3.2, so that ICU's version and Python's do not matter.
    known = [
        chr(code)
        for code in range(sys.maxunicode + 1)
        if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs", "Co")
    ]
    whole = "{{ [t] }}{{ t | tojson }}{{ t | tojson(true) }}{{ t.split() }}{{ t.splitlines() }}"
    assert not differences(bin_dir, [Case(whole, variables={"t": "".join(known)})])

    words = [each * 3 + " ΟΔΟΣ" for each in known if each.upper() != each.lower()]
    recased = "{{ t | lower }}{{ t | upper }}{{ t | capitalize }}{{ t | title }}"
    assert differences(bin_dir, [Case(recased, variables={"t": word}) for word in words]) == []
