"""The program on real models, and the examples of docs/guide/decoding.md."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
from command_line import scripted

PAGE = (Path(__file__).resolve().parents[3] / "docs/guide/decoding.md").read_text()
MODEL = re.search(r"^MODEL=(.+)$", PAGE, re.MULTILINE)[1]
EXAMPLES = [
    (section.split("\n")[0], shlex.split(command.replace("\\\n", "")), json.loads(fields or "{}"))
    for section in PAGE.split("\n## ")
    for command, fields in re.findall(
        r"```sh\nscripts/run (.+?)\n```(?:\n```json\n(.+?)```)?", section, re.DOTALL
    )
]


def test_every_example_is_found():
    assert len(EXAMPLES) == PAGE.count("scripts/run")
    assert sum(bool(fields) for _, _, fields in EXAMPLES) == PAGE.count("```json")


@pytest.mark.parametrize("kind, command, fields", EXAMPLES, ids=[kind for kind, *_ in EXAMPLES])
def test_an_example_does_what_its_section_says(program, kind, command, fields):
    result = program.json(*[MODEL if word == "$MODEL" else word for word in command], "--threads=1")
    texts = [output["text"] for output in result["outputs"]]
    assert len(set(texts)) == fields.get("n", 1) and all(texts)
    guide = fields.get("guided_decoding", {})
    match kind:
        case "Greedy":
            assert result["strategy"] == "greedy" and "Paris" in texts[0]
        case "Sampled":
            assert result["strategy"] in ("top_p", "min_p") and result["seed"] == fields["seed"]
        case "Beam search":
            assert result["outputs"][0]["beam_score"] > result["outputs"][1]["beam_score"]
        case "Guided" if "json" in guide:
            jsonschema.validate(json.loads(texts[0]), guide["json"])
        case "Guided" if "regex" in guide:
            assert re.fullmatch(guide["regex"], texts[0])
        case "Guided":
            assert result["strategy"] == "beam_search" and texts == guide["choice"][:1]
        case _:
            assert kind == "Speculative" and result["usage"]["accepted_tokens"] > 0


def test_each_example_means_the_same_as_json(scripted_program):
    model = scripted(
        pieces=[*range(128), "</s>"], eos=[128], chat_template="{{messages[0].content}}"
    )
    for _, (_, _, prompt, *flags), fields in EXAMPLES:
        if fields:
            line = json.dumps({"prompt": prompt} | fields).encode()
            from_flags = scripted_program.json("generate", model, prompt, *flags)
            from_json = scripted_program.json("generate", model, "--input", "-", stdin=line)
            assert from_flags["outputs"] == from_json["outputs"]


def test_a_chat_streams_what_json_gives_and_what_a_batch_gives(program):
    flags = ["--temperature", 0.8, "--top-p", 0.9, "--seed", 7, "--max-tokens", 8, "--threads", 1]
    answer = program.answer(MODEL, "Explain beam search", "--chat", *flags)
    assert len(answer["token_ids"]) == 8
    line = json.dumps({"messages": [{"role": "user", "content": "Explain beam search"}]}).encode()
    assert program.json("generate", MODEL, "--input", "-", *flags, stdin=line)["outputs"] == [
        answer
    ]


def test_faults_that_need_the_model(program, tmp_path):
    command = ["generate", MODEL, "hi", "--threads", 1]
    assert "of 49152 tokens" in program.refusal(*command, "--stop-token-ids", 49152)
    assert "dtype" in program.refusal(*command, "--dtype", "q3", status=1)
    assert "no such file" in program.refusal("generate", tmp_path / "x.gguf", "hi", status=1)
