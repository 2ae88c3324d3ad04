"""Images by each of the server's routes. The scripted model repeats what it sees."""

import io
import resource
import socket
import struct
import zlib
from pathlib import Path

import numpy as np
import openai
import pytest
from parameter_values import AS_TENSORS, CHAT_ONLY, TRITON_VALUES
from pictures import asking, file_of, spelling, url_of
from PIL import PngImagePlugin
from serving import BOS, SAY, TWO
from triton_clients import TRANSPORTS, RefusedError, grpc_unary, http_binary, http_json

CHAT = "/v1/chat/completions"
CAT, DOG = spelling("cat"), spelling("dog")


def said(server, messages, **fields):
    reply = server.post(CHAT, {"messages": messages, "max_tokens": 40, **fields})
    assert reply.status == 200, reply.body
    return reply.json()["choices"][0]["message"]["content"]


def refusal(server, messages, path=CHAT, **fields):
    reply = server.post(path, {"messages": messages, **fields})
    assert reply.status == 400, reply.body
    return reply.json()["error"]["message"]


def with_url(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def test_the_openai_package_sends_images_through_chat_and_responses(scripted):
    client = openai.OpenAI(base_url=f"{scripted.url}/v1", api_key="none")
    messages = asking("A ", CAT, " and a ", DOG)
    stream = client.chat.completions.create(model="", messages=messages, stream=True)
    assert "".join(c.choices[0].delta.content or "" for c in stream) == "A [cat] and a [dog]"
    content = [{"type": "input_image", "image_url": url_of(CAT), "detail": "auto"}]
    content += [{"type": "input_text", "text": "?"}]
    response = client.responses.create(model="", input=[{"role": "user", "content": content}])
    assert response.output_text == "[cat]?"
    assert response.usage.input_tokens == len("[cat]?") + 2


PARTS = (
    "{{ bos_token }}{% for part in messages[-1].content %}"
    "{{ '<two>-<two>' if part.type == 'image' else part.text }}{% endfor %}<say>"
)


def test_a_template_places_images_and_a_message_cannot(start_scripted):
    server = start_scripted(chat_template=PARTS)
    assert said(server, asking("a<two>-<two>b", CAT, "c")) == "a<two>-<two>b[cat]c"
    # This template reads only parts, so it gets them for a text too.
    assert said(server, [{"role": "user", "content": "text"}]) == "text"
    body = {"messages": asking(CAT, "?"), "return_token_ids": True}
    assert server.post(CHAT, body).json()["prompt_token_ids"] == [BOS, *b"[]?", SAY]
    earlier = asking(DOG) + [{"role": "assistant", "content": "A dog."}]
    assert "2 images, and the chat template writes 1" in refusal(server, earlier + asking(CAT))
    assert TWO not in server.post("/tokenize", {"messages": asking("<two>")}).json()["tokens"]
    assert "no token ids" in refusal(server, asking(CAT), "/tokenize")


def test_no_url_is_fetched_and_no_path_opened(scripted, tmp_path):
    CAT.save(file := tmp_path / "cat.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in f"http://127.0.0.1:{listener.getsockname()[1]}/", file.as_uri(), str(file):
            assert "no other is fetched" in refusal(scripted, with_url(url))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_url_as_clients_write_it(scripted):
    head, data = url_of(CAT).split(",")
    for url in f"{head.upper()},{data}", f"data:image/jpeg;base64,{data[:40]}\r\n{data[40:]}\n":
        assert said(scripted, with_url(url)) == "[cat]"
    for url in f"{head},{data[:-9]}!{data[-8:]}", f"{head},{data[:40]}-{data[41:]}":
        assert "not base64" in refusal(scripted, with_url(url))
    assert refusal(scripted, with_url(f"{head},")).startswith(
        "messages[0].content[0].image_url.url: must be a PNG or a JPEG"
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_damaged_picture_fails_its_own_request(scripted, stream):
    assert "damaged PNG" in refusal(scripted, asking(file_of(CAT)[:-20]), stream=stream)
    assert said(scripted, asking(CAT)) == "[cat]"


def claiming(side):
    """Small files whose headers claim a square of this side."""
    png = bytearray(file_of(CAT))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = bytearray(file_of(CAT, "JPEG"))
    frame = jpeg.index(b"\xff\xc0") + 5
    jpeg[frame : frame + 4] = struct.pack(">HH", side, side)
    return bytes(png), bytes(jpeg)


def test_a_small_file_that_claims_a_huge_picture_is_refused_in_little_memory(start_scripted):
    server = start_scripted()
    said(server, asking(CAT))
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + (512 << 20)
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
    for file in claiming(60_000):
        assert "60000 by 60000 pixels, and the limit is" in refusal(server, asking(file))
    assert server.metrics()["encoded_images_total"] == 1
    comments = PngImagePlugin.PngInfo()
    comments.add_text("a", "a" * 7_000_000, zip=True)
    comments.chunks *= 200
    CAT.save(file := io.BytesIO(), "PNG", pnginfo=comments)
    assert said(server, asking(file.getvalue())) == "[cat]"
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 200_000  # In kB.


def test_a_model_without_a_projector_says_so(real_server):
    assert "no projector" in refusal(real_server, asking(CAT, "What is this?"))


IMAGE_INPUTS = {
    "image_url_input": np.array([[url_of(CAT), url_of(DOG), ""]], object),
    "image_bytes_input": np.stack([np.asarray(CAT), np.asarray(DOG)])[None],
}
ENSEMBLE = {"max_tokens": 30, "exclude_input_in_output": True}


@pytest.mark.parametrize("send", [http_json, http_binary, grpc_unary])
@pytest.mark.parametrize("name", IMAGE_INPUTS)
def test_tritons_ensemble_puts_images_at_the_placeholders_or_first(triton_server, send, name):
    def answer(text):
        inputs = ENSEMBLE | {"text_input": text, name: IMAGE_INPUTS[name]}
        return send(triton_server, "ensemble", inputs)["text_output"]

    assert answer("a<image>b<image>c<say>") == ["a[cat]b[dog]c"]
    assert answer("?<say>") == ["[cat][dog]?"]
    with pytest.raises(RefusedError, match="text_input: has <image> 1 times, for 2 images"):
        answer("<image>")


@pytest.mark.parametrize("send", TRANSPORTS)
def test_each_parameter_arrives_beside_an_image(triton_server, send):
    def arrived(inputs):
        base = {"text_input": "abc", "image_url_input": url_of(CAT), "max_tokens": 4}
        send(triton_server, "ensemble", base | {"temperature": 0.25} | inputs)
        return triton_server.get("/test/last_params").json()

    plain = arrived({})
    for name in sorted(set(triton_server.get("/test/parameters").json()) - CHAT_ONLY):
        inputs = {name: AS_TENSORS.get(name, TRITON_VALUES[name])}
        if name in ("prompt_logprobs", "return_context_logits", "truncate_prompt_tokens"):
            with pytest.raises(RefusedError, match=f"{name}: does not work with an image"):
                arrived(inputs)
        else:
            assert arrived(inputs) == plain | {name: TRITON_VALUES[name]}, name
    for code, value in enumerate([False, True, "never"]):
        assert arrived({"beam_width": 2, "early_stopping": code})["early_stopping"] == value
