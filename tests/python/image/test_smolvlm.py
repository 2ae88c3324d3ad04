"""SmolVLM against transformers, from Python and the command line.

The processor is set to 1,024 pixels, which makes 3 tiles of a wide picture, and not 9 or more. To
keep its own 2,048, set SMOLVLM_SIDE=2048.
"""

import json
import os
from pathlib import Path

import pytest
import tokendraw as td
import torch
import transformers
from huggingface_hub import snapshot_download
from pictures import file_of, shape

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PICTURES = [
    shape("circle", "red"),
    shape("triangle", "green", place=0.25),
    shape("square", "blue", place=0.75),
    shape("HELLO", "black"),
    shape("42", "purple", size=(200, 480)),
]
QUESTIONS = [
    "What is in this picture? Answer briefly.",
    "What colour is it?",
    "Is there any text?",
    "What is the colour of the background?",
]
GREEDY = td.SamplingParams(max_tokens=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smolvlm")
    for file in Path(
        snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"])
    ).iterdir():
        if file.name != "preprocessor_config.json":
            (folder / file.name).symlink_to(file.resolve())
            continue
        size = {"longest_edge": int(os.environ.get("SMOLVLM_SIDE", 1024))}
        (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"size": size}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("home")))
        yield folder


@pytest.fixture(scope="module")
def llm(folder):
    with td.LLM(folder) as llm:
        yield llm


def question_about(image, question):
    content = [{"type": "image", "image": image}, {"type": "text", "text": question}]
    return [{"role": "user", "content": content}]


def test_answers_agree_with_transformers(folder, llm):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    different = []
    for picture in PICTURES:
        features = None
        for question in QUESTIONS:
            messages = question_about(picture, question)
            inputs = processor.apply_chat_template(
                messages,
                add_generation_prompt=True,
                tokenize=True,
                return_tensors="pt",
                return_dict=True,
            )
            ids = inputs["input_ids"]
            (ours,) = llm.chat(messages, GREEDY)
            assert ours.prompt_token_ids == ids[ids != model.config.image_token_id].tolist()
            assert ours.usage.prompt_tokens == ids.shape[1]
            # Pictures of one size share nothing, and questions about one picture share all of it.
            uncached = ours.usage.prompt_tokens - ours.usage.cached_prompt_tokens
            assert (uncached < 20) == (features is not None)
            assert uncached < 20 or ours.usage.cached_prompt_tokens < 10
            with torch.inference_mode():
                if features is None:
                    features = model.get_image_features(inputs["pixel_values"]).pooler_output
                tokens = model.generate(ids, image_hidden_states=features, max_new_tokens=8)
            if ours.outputs[0].token_ids != tokens[0, ids.shape[1] :].tolist():
                different.append(
                    (ours.outputs[0].text, processor.decode(tokens[0, ids.shape[1] :]))
                )
    assert len(different) <= 2, different


def test_files_bytes_and_the_command_line_give_one_answer(folder, llm, program, tmp_path):
    file = tmp_path / "circle.jpg"
    file.write_bytes(file_of(PICTURES[0], "JPEG"))
    chats = [question_about(image, QUESTIONS[1]) for image in (file, file.read_bytes())]
    first, second = (result.outputs[0].text for result in llm.chat(chats, GREEDY))
    out, _ = program.run("generate", folder, QUESTIONS[1], "--image", file, "--max-tokens", 8)
    assert "red" in first.lower()
    assert first == second == out.removesuffix("\n")
    with pytest.raises(TypeError, match=r"pathlib\.Path"):
        llm.chat(question_about(str(file), "?"))


def test_a_bad_file_is_refused_before_any_model_loads(program, tmp_path):
    (tmp_path / "text.png").write_text("no picture")
    for name, problem in ("text.png", "must be a PNG or a JPEG"), ("none.png", "cannot be read"):
        assert f"{name} {problem}" in program.refusal(
            "generate", "none", "?", "--image", tmp_path / name
        )
