"""Drives the playground in Chromium: Debian's `chromium`, or the one that CHROMIUM names."""

import json
import math
import os
import re
import shutil
import subprocess
import sys

import pytest
from pictures import file_of, spelling
from playwright.sync_api import expect, sync_playwright
from serving import TIMEOUT

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "these tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a server's page. A script error, a CSP violation or an outside request fails."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(TIMEOUT * 1000)
    faults = []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def open_page(server):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", on_console)
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(server.url)
        expect(page.locator("#strategy:visible, #key:visible")).to_have_count(1)
        return page

    yield open_page
    context.close()
    assert faults == []


def set_controls(page, **values):
    for name, value in values.items():
        page.locator(f"#control-{name}").fill(str(value))


def open_group(page, title):
    page.locator("summary", has_text=title).click()


def complete(page, prompt):
    page.get_by_role("radio", name="Completion").check()
    page.get_by_label("Text to continue").fill(prompt)


def generate(page):
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("#status")).to_contain_text("Done")
    return shown_texts(page)


def shown_texts(page):
    return page.locator(".tokens").evaluate_all(
        """(all) => all.map((tokens) => {
          const copy = tokens.cloneNode(true);
          for (const omitted of copy.querySelectorAll(".omitted")) omitted.remove();
          return copy.textContent;
        })"""
    )


def run_copy(page, client, *interpreter):
    page.get_by_role("radio", name=client).check()
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    program = page.evaluate("navigator.clipboard.readText()")
    assert "sesame" not in program
    env = os.environ | {"TOKENDRAW_API_KEY": "sesame", "no_proxy": "127.0.0.1"}
    return subprocess.check_output([*interpreter, "-c", program], env=env, text=True)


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
    expect(page.locator(".rival code")).to_have_text([rival["token"] for rival in rivals])
    expect(page.locator(".rival.cut code")).to_have_text([rival["token"] for rival in rivals[3:]])
    expect(page.locator(".rival.chosen code")).to_have_text(choice["text"][2])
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
    page.get_by_label("User").fill(text)
    assert generate(page) == [text]
    page.get_by_role("button", name="Reply").click()
    expect(page.get_by_label("Assistant")).to_have_value(text)

    # The scripted model's tokens are bytes, but EOS is a whole tag, and so is this field's name.
    page.locator(".token").last.click()
    expect(page.locator(".rival.chosen code")).to_have_text("</s>")
    open_group(page, "More")
    set_controls(page, extra='{"<b id=planted>": 1}')
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("<b id=planted>")
    expect(page.locator("#planted")).to_have_count(0)
    assert page.title() == "tokendraw playground"
    assert shown_texts(page) == [text]


def test_a_stop_string_is_struck_out(visit, scripted):
    page = visit(scripted)
    page.get_by_label("User").fill("one; two")
    open_group(page, "More")
    set_controls(page, stop="; t", n=2)
    assert generate(page) == ["one", "one"]
    assert "".join(page.locator(".omitted").all_text_contents()) == "; t; t"


def test_the_seed_shown_repeats_the_draw(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    first = generate(page)
    set_controls(page, seed=re.search(r"seed (\d+)", page.locator("#status").inner_text())[1])
    assert generate(page) == first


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
    expect(page.locator("#tree text")).to_have_text(labels)
    expect(page.locator("#tree .best text")).to_have_text(list(reply["choices"][0]["text"]))
    boxes = [box.bounding_box() for box in page.locator("#tree rect").all()]
    assert len({(round(box["x"] / 5), round(box["y"] / 5)) for box in boxes}) == len(labels)


def test_guided_decoding(visit, scripted):
    page = visit(scripted)
    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("regex")
    page.get_by_label("Definition").fill("[x-z]{7}")
    assert re.fullmatch("[x-z]{7}", generate(page)[0])


def test_stop_cancels_the_request(visit, start_scripted):
    server = start_scripted()
    page = visit(server)
    complete(page, "<slow>")
    set_controls(page, max_tokens=8000)
    page.get_by_role("button", name="Generate").click()
    expect(page.locator(".token").nth(3)).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped")
    server.wait_for_metrics(requests_cancelled_total=1, requests_running=0)


def test_failures_are_shown(visit, start_scripted):
    server = start_scripted()
    page = visit(server)
    complete(page, "<nan>")
    page.get_by_role("button", name="Generate").click()
    expect(page.get_by_role("alert")).to_contain_text("NaN")
    server.stop()
    page.get_by_role("button", name="Generate").click()
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")


@pytest.mark.parametrize("mode", ["Chat", "Completion"])
def test_the_copied_requests_run_behind_a_key(visit, start_scripted, mode):
    server = start_scripted(api_key="sesame")
    page = visit(server)
    for key, alert in (("wrong", "refused"), ("sesame", "^$")):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_have_text(re.compile(alert))
    text = 'it\'s $HOME `x` "é" \\n'
    page.get_by_label("User").fill(text)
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
    page.get_by_label("User").fill("<think>Yes, no</think>Yes")
    assert generate(page) == ["<think>Yes, noYes"]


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
    page.get_by_label("Definition").fill("[ab]{3,9}c")
    [shown] = generate(page)
    expect(page.locator("#resolutions code")).to_have_text(["beam_search"] * 3)
    assert json.loads(run_copy(page, "Triton", "sh"))["text_output"] == shown
    assert json.loads(run_copy(page, "LMI", "sh"))["generated_text"] == shown


def test_each_protocol_shows_its_own_strategy(visit, scripted):
    page = visit(scripted)
    complete(page, "abc")
    set_controls(page, temperature=1, top_p="")
    shown = page.locator("#resolutions span")
    expect(shown).to_have_text(["OpenAI temperature", "Triton greedy", "LMI temperature"])
    set_controls(page, temperature=0)
    expect(shown).to_have_text(["OpenAI greedy", "Triton greedy", "LMI greedy"])


def test_it_fits_a_phone_in_the_dark(visit, scripted):
    page = visit(scripted)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    complete(page, "abc")
    generate(page)
    page.locator(".token").first.click()
    assert page.evaluate(background) != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_real_model(visit, real_server):
    page = visit(real_server)
    question = "What is the capital of France?"
    page.get_by_label("User").fill(question)
    set_controls(page, temperature=0, max_tokens=12)
    [shown] = generate(page)
    assert "Paris" in shown
    assert json.loads(run_copy(page, "Triton", "sh"))["text_output"] == shown
    page.locator(".token", has_text="Paris").click()
    expect(page.locator(".rival.chosen code")).to_have_text("·Paris")

    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("json")
    page.get_by_label("Definition").fill('{"enum": [{"city": "Paris"}]}')
    assert json.loads(generate(page)[0]) == {"city": "Paris"}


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
    page.get_by_label("User").fill("?")
    transfer = page.evaluate_handle(
        """bytes => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([new Uint8Array(bytes)], "cat.png", { type: "image/png" }));
          return transfer;
        }""",
        list(file_of(spelling("cat"))),
    )
    page.dispatch_event("#composer", "drop", {"dataTransfer": transfer})
    expect(page.get_by_alt_text("cat.png")).to_have_js_property("naturalWidth", 3)
    assert generate(page) == ["[cat]?"]
    page.get_by_role("button", name="Remove cat.png").click()
    assert generate(page) == ["?"]
    page.locator("#picture-files").set_input_files(
        {"name": "a.gif", "mimeType": "image/gif", "buffer": b""}
    )
    expect(page.locator("#error")).to_have_text("a.gif is not a PNG or a JPEG.")
