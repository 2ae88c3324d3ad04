"""The playground's controls, tokens, beams and requests to copy, in Chromium."""

import json
import math
import re
import sys

import pytest
from playground_page import (
    button,
    complete,
    drop_picture,
    finish,
    generate,
    open_group,
    reload,
    run_copy,
    say,
    set_controls,
    shown_texts,
    try_again,
    write,
)
from playwright.sync_api import expect

pytest_plugins = ["chromium"]


def test_the_strategy_follows_the_controls(visit, scripted):
    page = visit(scripted)
    expect(page.locator("#model")).to_have_text("test/scripted")
    expect(page.locator("#strategy")).to_have_text("top_p")
    page.get_by_label("top_k slider").fill("40")
    expect(page.locator("#control-top_k")).to_have_value("40")
    expect(page.locator("#strategy")).to_have_text("top_k_top_p")
    set_controls(page, temperature=0)
    expect(page.locator("#strategy")).to_have_text("greedy")
    expect(page.locator(".control.idle label")).to_have_text(["top_p", "top_k"])
    for bad in ("7", "many"):
        set_controls(page, top_p=0.5)
        expect(page.locator("#control-top_p")).to_have_attribute("aria-invalid", "false")
        set_controls(page, top_p=bad)
        expect(page.locator("#control-top_p")).to_have_attribute("aria-invalid", "true")
        expect(page.locator("#reason")).to_contain_text("top_p:")


def test_rivals_show_what_the_filters_cut(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    fields = {"temperature": 0.8, "top_k": 3, "seed": 5, "max_tokens": 6}
    set_controls(page, top_p="", **fields)
    [choice] = scripted.complete("abc", logprobs=10, **fields)["choices"]
    assert generate(page) == [choice["text"]]

    page.locator(".token").nth(1).click()
    page.keyboard.press("ArrowRight")
    rivals = choice["logprobs"]["top_tokens"][2]
    expect(page.locator(".candidate code")).to_have_text([rival["token"] for rival in rivals])
    expect(page.locator(".candidate.cut code")).to_have_text(
        [rival["token"] for rival in rivals[3:]]
    )
    expect(page.locator(".candidate.chosen code")).to_have_text(choice["text"][2])
    expect(page.locator(".share").first).to_have_text(f"{math.exp(rivals[0]['logprob']):.1%}")
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
    ratio = math.exp(rivals[1]["logprob"] - rivals[0]["logprob"])
    assert widths[1] / widths[0] == pytest.approx(ratio, abs=0.02)
    levels = [int(token.get_attribute("data-level")) for token in page.locator(".token").all()]
    assert levels == [
        sum(math.exp(logprob) >= least for least in (0.03, 0.1, 0.3, 0.7))
        for logprob in choice["logprobs"]["token_logprobs"]
    ]


def test_markup_stays_text(visit, scripted):
    page = visit(scripted)
    text = "<b id=planted>&amp;</b><script>document.title = 'x'</script> €🙂\n  end"
    write(page, text)
    assert generate(page) == [text]
    reload(page)
    assert page.locator(".bubble").text_content() == text

    # The scripted model's tokens are bytes, but EOS is a whole tag, and so is this field's name.
    page.locator(".token").last.click()
    expect(page.locator(".candidate.chosen code")).to_have_text("</s>")
    open_group(page, "More")
    set_controls(page, extra='{"<b id=planted>": 1}')
    page.keyboard.press("Control+Enter")
    expect(page.locator("#error")).to_contain_text("<b id=planted>")
    expect(page.locator("#planted")).to_have_count(0)
    assert page.title() == "tokendraw playground"
    assert shown_texts(page) == [text]


def test_a_stop_string_is_struck_out(visit, scripted):
    page = visit(scripted)
    write(page, "one; two")
    open_group(page, "More")
    set_controls(page, stop="; t", n=2)
    assert generate(page) == ["one", "one"]
    assert "".join(page.locator(".token .omitted").all_text_contents()) == "; t; t"


def test_the_seed_shown_repeats_the_draw(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    first = generate(page)
    seed = int(page.locator(".seed").inner_text().removeprefix("seed "))
    page.locator(".seed").click()
    assert generate(page) == first
    reply = scripted.complete("abc", temperature=0.8, top_p=0.9, max_tokens=256, seed=seed)
    assert first == [reply["choices"][0]["text"]]


def test_beam_search_draws_its_tree(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    open_group(page, "Beam search")
    page.get_by_label("use_beam_search").check()
    set_controls(page, best_of=3, n=2, max_tokens=5)
    expect(page.locator("#strategy")).to_have_text("beam_search")
    fields = {"use_beam_search": True, "best_of": 3, "n": 2, "max_tokens": 5}
    reply = scripted.complete("abc", return_beam_tree=True, **fields)
    assert generate(page) == [choice["text"] for choice in reply["choices"]]
    labels = [node["token"] for step in reply["beam_steps"] for node in step]
    expect(page.locator(".tree text")).to_have_text(labels)
    expect(page.locator(".tree .best text")).to_have_text(list(reply["choices"][0]["text"]))
    boxes = [box.bounding_box() for box in page.locator(".tree rect").all()]
    assert len({(round(box["x"] / 5), round(box["y"] / 5)) for box in boxes}) == len(labels)

    reload(page)
    expect(page.locator(".tree .best text")).to_have_text(list(reply["choices"][0]["text"]))
    page.locator(".token").first.click()
    other = page.locator(".candidate:not(.chosen)").first
    prompt = "abc" + other.locator("code").inner_text()
    other.click()
    rest = scripted.complete(prompt, temperature=0, max_tokens=5)["choices"][0]["text"]
    assert finish(page)[0] == prompt[-1] + rest


def test_guided_decoding(visit, scripted):
    page = visit(scripted)
    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("regex")
    page.get_by_label("Pattern").fill("[x-z]{7}")
    assert re.fullmatch("[x-z]{7}", say(page, "?")[0])


def test_stop_cancels_the_request(visit, start_scripted):
    server = start_scripted()
    page = visit(server)
    complete(page, "<slow>")
    set_controls(page, max_tokens=8000)
    button(page, "Send").click()
    expect(page.locator(".token").nth(3)).to_be_visible()
    button(page, "Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped")
    server.wait_for_metrics(requests_cancelled_total=1, requests_running=0)


def test_failures_are_shown(visit, start_scripted):
    server = start_scripted()
    page = visit(server)
    complete(page, "<nan>")
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("NaN")
    server.stop()
    button(page, "Send").click()
    expect(page.locator("#error")).to_have_text("The server cannot be reached.")


@pytest.mark.parametrize("mode", ["Chat", "Completion"])
def test_the_copied_requests_run_behind_a_key(visit, start_scripted, mode):
    server = start_scripted(api_key="sesame")
    page = visit(server)
    for key, alert in (("wrong", "refused"), ("sesame", "^$")):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_have_text(re.compile(alert))
    text = 'it\'s $HOME `x` "é" \\n'
    write(page, text)
    if mode == "Completion":
        complete(page, text)
    set_controls(page, seed=2**64 - 1, min_p=0.05)
    [shown] = generate(page)

    [choice] = json.loads(run_copy(page, "curl", "sh"))["choices"]
    assert (choice["message"]["content"] if mode == "Chat" else choice["text"]) == shown
    assert run_copy(page, "Python", sys.executable) == shown + "\n"
    assert json.loads(run_copy(page, "Triton", "sh"))["text_output"] == shown
    reply = json.loads(run_copy(page, "LMI", "sh"))
    assert shown == (
        reply["choices"][0]["message"]["content"] if mode == "Chat" else reply["generated_text"]
    )


def test_reasoning_is_shown_before_the_answer(visit, scripted_tools):
    page = visit(scripted_tools)
    page.get_by_role("radio", name="Chat").check()
    write(page, "<think>Yes, no</think>Yes")
    assert generate(page) == ["Yes"]
    expect(page.locator(".reasoning .tokens")).to_have_text("<think>Yes, no</think>")
    expect(page.locator(".reasoning summary")).to_have_text("Reasoning · 22 tokens")
    open_group(page, "Tools and reasoning")
    set_controls(page, thinking_token_budget=3)
    try_again(page)
    expect(page.locator(".reasoning .tokens")).to_have_text("<think>Yes\n</think>")


def test_the_other_filters_are_sent_and_explained(visit, scripted):
    page = visit(scripted)
    complete(page, "#ab")
    open_group(page, "Other filters")
    set_controls(page, top_n_sigma=2, typical_p=0.9, xtc_threshold=0.2, seed=1)
    [shown] = generate(page)
    expect(page.locator("#controls")).to_contain_text("No effect: xtc_probability is 0.")
    reply = json.loads(run_copy(page, "curl", "sh"))
    assert (reply["strategy"], reply["choices"][0]["text"]) == ("top_n_sigma", shown)


def test_beams_and_guides_are_copied_in_each_protocol(visit, scripted):
    page = visit(scripted)
    complete(page, "#ab")
    open_group(page, "Beam search")
    page.get_by_label("use_beam_search").check()
    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("regex")
    page.get_by_label("Pattern").fill("[ab]{3,9}c")
    [shown] = generate(page)
    assert json.loads(run_copy(page, "Triton", "sh"))["text_output"] == shown
    expect(page.locator("#resolutions code")).to_have_text(["beam_search"] * 3)
    assert json.loads(run_copy(page, "LMI", "sh"))["generated_text"] == shown


def test_each_protocol_shows_its_own_strategy(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    set_controls(page, temperature=1, top_p="")
    shown = page.locator("#resolutions span")
    button(page, "Code").click()
    expect(shown).to_have_text(["OpenAI temperature", "Triton greedy", "LMI temperature"])
    button(page, "Close").click()
    set_controls(page, temperature=0)
    button(page, "Code").click()
    expect(shown).to_have_text(["OpenAI greedy", "Triton greedy", "LMI greedy"])


def test_it_fits_a_phone_in_the_dark(visit, scripted):
    page = visit(scripted)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    button(page, "Settings").click()
    page.get_by_label("Compare two settings").check()
    button(page, "Settings").click()
    complete(page, "abc")
    generate(page)
    page.locator(".token").last.click()
    expect(page.locator(".token").last).to_be_in_viewport()
    expect(page.locator(".candidate").first).to_be_in_viewport(ratio=1)
    button(page, "Close the candidates").click()
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    assert page.locator("#scroller").evaluate("(node) => node.scrollWidth") <= 360
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_real_model(visit, real_server):
    page = visit(real_server)
    question = "What is the capital of France?"
    write(page, question)
    set_controls(page, temperature=0, max_tokens=12)
    [shown] = generate(page)
    assert "Paris" in shown
    assert json.loads(run_copy(page, "Triton", "sh"))["text_output"] == shown
    page.locator(".token", has_text="Paris").click()
    expect(page.locator(".candidate.chosen code")).to_have_text("·Paris")
    other = page.locator(".candidate:not(.chosen)").first
    word = other.locator("code").inner_text().replace("·", " ")
    other.click()
    assert finish(page)[0].startswith(shown[: shown.index(" Paris")] + word)

    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("json")
    page.get_by_label("Schema").fill('{"enum": [{"city": "Paris"}]}')
    assert json.loads(try_again(page)[0]) == {"city": "Paris"}


def test_a_browser_lets_only_the_pages_of_cors_origins_in(browser, scripted, start_scripted):
    server = start_scripted(api_key="sesame", cors_origin=scripted.url)
    script = """async ([url, key]) => {
      const headers = {"Authorization": `Bearer ${key}`, "Content-Type": "application/json"};
      const body = JSON.stringify({prompt: "hi<say>", stream: true});
      try {
        const reply = await fetch(url, {method: "POST", headers, body});
        return [reply.status, reply.headers.get("WWW-Authenticate"), await reply.text()];
      } catch (error) { return error.name; }
    }"""
    with browser.new_context() as context:
        page = context.new_page()

        def ask(origin, key):
            page.goto(f"{origin}/health")
            return page.evaluate(script, [f"{server.url}/v1/completions", key])

        status, _, text = ask(scripted.url, "sesame")
        assert status == 200 and text.endswith("data: [DONE]\n\n")
        assert ask(scripted.url, "wrong")[:2] == [401, "Bearer"]
        assert ask(f"http://localhost:{scripted.port}", "sesame") == "TypeError"


def test_a_dropped_picture_goes_with_the_question(visit, scripted):
    page = visit(scripted)
    write(page, "?")
    drop_picture(page, "cat")
    drop_picture(page, "dog")
    button(page, "Remove dog.png").click()
    assert generate(page) == ["[cat]?"]
    expect(page.locator("#pictures")).to_be_empty()
    page.locator("#picture-files").set_input_files(
        {"name": "a.gif", "mimeType": "image/gif", "buffer": b""}
    )
    expect(page.locator("#error")).to_have_text("a.gif is not a PNG or a JPEG.")


def test_the_repetition_controls_are_sent(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    open_group(page, "Repetition")
    fields = {"dry_multiplier": 2, "dry_base": 3, "dry_allowed_length": 1, "dry_penalty_last_n": 50}
    fields |= {"repeat_last_n": 9, "presence_penalty": 1, "no_repeat_ngram_size": 3}
    set_controls(page, max_tokens=8, **fields)
    generate(page)
    assert fields.items() <= scripted.get("/test/last_params").json().items()


def test_drafted_tokens_are_marked(visit, scripted):
    page = visit(scripted)
    open_group(page, "More")
    set_controls(page, prediction="abcdef")
    assert say(page, "abcXef") == ["abcXef"]
    expect(page.locator(".token.drafted")).to_have_text([*"abcf"])
    expect(page.locator(".facts")).to_contain_text("4 drafted")
    page.locator(".token", has_text="X").click()
    expect(page.locator("#candidates")).to_contain_text(re.compile("The draft had .* rejected"))
    page.locator(".candidate:not(.chosen)").first.click()
    finish(page)
    assert page.locator(".token.drafted").all_text_contents()[:3] == [*"abc"]
