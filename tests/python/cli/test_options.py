"""Walks the table of options: each row arrives by every route, or is refused there by name."""

import importlib.util
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import tokendraw as td
from command_line import chat_model
from tiny_checkpoints import save

ROOT = Path(__file__).resolve().parents[3]
PAGE = (ROOT / "docs/reference/options.md").read_text()
SERVER_ONLY = {"Server", "Limits of the server", "Disaggregated serving"}
KEY = "k" * 32
TEXTS = {"handover_key": KEY, "chat_template": "{{ 1 }}", "context_server": "http://localhost:1"}
TEXTS |= {"cors_origins": "http://page.test", "chat_template_kwargs": '{"a": 1}'}
BAD_TEXTS = {"handover_key": "short", "api_key": "a b", "context_server": "x", "host": ""}
BAD_TEXTS |= {"chat_template": "/no/such/file", "cors_origins": "page.test"}
BAD_TEXTS |= {"chat_template_kwargs": "{a}"}


@dataclass
class Row:
    section: str
    name: str
    values: str
    default: str

    def limits(self):
        found = re.fullmatch(r"an integer from (\d+) (?:up|to (\d+))", self.values)
        return found and (int(found[1]), int(found[2] or 2**64 - 1))

    def choices(self):
        return self.values.split("/") if re.fullmatch(r"[a-z0-9]+(/\w+)+", self.values) else []

    def good(self):
        """A value that is not the default."""
        if limits := self.limits():
            if self.default.isdigit():
                return int(self.default) + (1 if int(self.default) < limits[1] else -1)
            return limits[0] + 2
        if self.values == "true or false":
            return self.default != "true"
        others = [choice for choice in self.choices() if choice != self.default]
        return others[0] if others else TEXTS.get(self.name, "text")

    def bad(self):
        if limits := self.limits():
            return [limits[0] - 1, limits[1] + 1, 1.5, "many"]
        if self.values == "true or false" or self.choices():
            return ["maybe", 7]
        return [BAD_TEXTS[self.name]] if self.name in BAD_TEXTS else []

    def flag(self, value):
        return f"--{self.name.replace('_', '-')}={as_text(value)}"


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


ROWS = [
    Row(section.split("\n")[0], *cells)
    for section in PAGE.split("\n## ")[1:]
    if not section.startswith("Configuration")
    for cells in re.findall(r"^\| `(\w+)` \| (.+?) \| (.+?) \|", section, re.MULTILINE)
]
SHARED_ROWS = [row for row in ROWS if row.section not in SERVER_ONLY]
each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


@pytest.fixture(autouse=True)
def environment(monkeypatch, request):
    for name in ("API_KEY", "HANDOVER_KEY", "CONTEXT_SERVER"):
        monkeypatch.delenv(f"TOKENDRAW_{name}", raising=False)
    if "context_server" in request.node.name:
        monkeypatch.setenv("TOKENDRAW_HANDOVER_KEY", KEY)


@pytest.fixture(scope="module")
def ray_settings():
    """The module alone, since its package would import Ray."""
    spec = importlib.util.spec_from_file_location("rs", ROOT / "python/tokendraw/ray/_settings.py")
    sys.modules["rs"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["rs"])
    yield sys.modules["rs"]
    del sys.modules["rs"]


def printed(program, *flags, which="all", **options):
    return json.loads(program.run("serve", f"--print-settings={which}", *flags, **options)[0])


def yaml_file(folder, row, value):
    (folder / "server.yaml").write_text(f"# A comment.\n{row.name}: {json.dumps(value)}\n")
    return f"--config={folder}/server.yaml"


def test_the_page_is_current_and_has_every_setting(program):
    assert program.run("options")[0] == PAGE
    assert sorted(printed(program)) == sorted(["model", *(row.name for row in ROWS)])
    assert len(SHARED_ROWS) > 25


@each_row
def test_a_flag_and_a_yaml_key_set_that_option_alone(program, tmp_path, row):
    defaults = printed(program)
    assert defaults[row.name] != row.good()
    for argument in (row.flag(row.good()), yaml_file(tmp_path, row, row.good())):
        assert printed(program, argument) == defaults | {row.name: row.good()}
    for value in row.bad():
        assert f"error: {row.name}: " in program.refusal("serve", row.flag(value))
        said = program.refusal("serve", yaml_file(tmp_path, row, value))
        assert f"server.yaml, line 2: {row.name}: " in said


@each_row
def test_generate_has_the_rows_that_are_not_the_servers(scripted_program, row):
    command = ["generate", chat_model(), "ab", "--max-tokens=1"]
    if row.section in SERVER_ONLY:
        assert "unknown flag" in scripted_program.refusal(*command, row.flag(row.good()))
        return
    fitting = {"draft_model": chat_model(), "max_seq_len": 8}
    scripted_program.run(*command, row.flag(fitting.get(row.name, row.good())))
    for value in row.bad():
        assert f"error: {row.name}: " in scripted_program.refusal(*command, row.flag(value))


@each_row
def test_ray_takes_an_option_to_its_replicas(program, ray_settings, tmp_path, row):
    for argument in (row.flag(row.good()), yaml_file(tmp_path, row, row.good())):
        is_flag = not argument.startswith("--config")
        if row.name in (ray_settings.REFUSED_FLAGS if is_flag else ray_settings.UNSUPPORTED):
            with pytest.raises(ray_settings.SettingsError, match=ray_settings.flag_of(row.name)):
                ray_settings.read_settings([argument])
            continue
        settings = ray_settings.read_settings([argument])
        assert getattr(settings, row.name, row.good()) == row.good()
        if row.name in ray_settings.KEY_VARIABLES:
            assert settings.keys == {ray_settings.KEY_VARIABLES[row.name]: row.good()}
        if row.name not in ("host", "port", "threads"):  # A replica gets its own.
            flags = [*settings.server_arguments, "--config=/dev/stdin"]
            assert printed(program, *flags, stdin=settings.config)[row.name] == row.good()
    for value in row.bad():
        for argument in (row.flag(value), yaml_file(tmp_path, row, value)):
            with pytest.raises(ray_settings.SettingsError, match=row.name.replace("_", ".") + ": "):
                ray_settings.read_settings([argument])


@each_row
def test_a_keyword_of_llm_sets_that_option_alone(monkeypatch, row):
    class StartedError(Exception):
        """Carries the settings out, in place of an engine."""

    def start(settings, progress, notice):
        raise StartedError({each.name: settings[each.name] for each in SHARED_ROWS})

    def values(**options):
        with pytest.raises(StartedError) as started:
            td.LLM("model", **options)
        return started.value.args[0]

    monkeypatch.setattr("tokendraw._engine.Engine", start)
    if row.section in SERVER_ONLY:
        with pytest.raises(TypeError, match=f"^{row.name}: is not an option of LLM"):
            td.LLM("model", **{row.name: row.good()})
        return
    defaults = values()
    assert defaults[row.name] != as_text(row.good())
    changed = ["dtype", "draft_dtype"] if row.name == "dtype" else [row.name]
    expected = defaults | dict.fromkeys(changed, as_text(row.good()))
    assert values(**{row.name: row.good()}) == expected
    assert values(**{row.name: None}) == defaults
    for value in [[], *(row.bad() if row.name != "chat_template" else [])]:  # That is no file here.
        with pytest.raises((TypeError, ValueError), match=f"^{row.name}: must be "):
            td.LLM("model", **{row.name: value})


def test_llm_takes_a_draft_model_and_turns_prefix_caching_off(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    save("tinyllama", tmp_path)

    def usage_of_a_repeat(**options):
        with td.LLM(tmp_path, threads=1, **options) as llm:
            llm.generate([1, 2, 3, 4], td.SamplingParams(max_tokens=1))
            return llm.generate([1, 2, 3, 4], td.SamplingParams(max_tokens=6))[0].usage

    drafts = {"ngram_draft_size": 0, "max_draft_len": 2**62, "fixed_draft_len": True}
    usage = usage_of_a_repeat(**drafts)
    assert (usage.cached_prompt_tokens, usage.drafted_tokens) == (3, 0)
    usage = usage_of_a_repeat(enable_prefix_caching=False, draft_model=tmp_path, **drafts)
    assert usage.cached_prompt_tokens == 0 and usage.accepted_tokens == usage.drafted_tokens > 0


def test_keys_are_printed_only_on_request(program):
    settings = printed(program, "--api-key=secret", f"--handover-key={KEY}", which="public")
    assert settings.keys() == printed(program).keys() - {"api_key", "handover_key"}


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--regex=abcd --max-guide-bytes=3", "guided_decoding: "),
        ("--return-generation-logits --max-logits-bytes=200", "max_tokens: "),
        ("--use-beam-search --best-of=3 --max-beam-width=2", "best_of: "),
    ],
)
def test_a_limit_reaches_the_engine(scripted_program, flags, message):
    command = ["generate", chat_model(), "ab", "--json", "--max-tokens=4", *flags.split()]
    scripted_program.run(*command[:-1])
    assert message in scripted_program.refusal(*command)
