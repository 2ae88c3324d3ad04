"""The playground as a conversation: turns, branches, two sides, tools, reloads and links."""

import json
import os
import re
import sys

import pytest
from playground_page import (
    button,
    clipboard,
    complete,
    drop_picture,
    finish,
    generate,
    open_group,
    pick,
    reload,
    run_copy,
    say,
    sent_by,
    set_controls,
    shown_texts,
    try_again,
    write,
)
from playwright.sync_api import expect
from serving import said_call
from tool_chat import TOOLS, user

pytest_plugins = ["chromium"]

DEFAULTS = {"temperature": 0.8, "top_p": 0.9}


def text_of(server, prompt, **fields):
    return server.complete(prompt, **DEFAULTS | fields)["choices"][0]["text"]


def assistant(content):
    return {"role": "assistant", "content": content}


def levels(page):
    return page.locator(".token").evaluate_all("(all) => all.map((node) => node.dataset.level)")


def test_enter_sends_and_earlier_turns_stay_as_they_were(visit, scripted):
    page = visit(scripted)
    page.keyboard.press("Enter")
    page.keyboard.type("a")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("b")
    page.dispatch_event("#draft", "keydown", {"key": "Enter", "isComposing": True})
    expect(page.locator(".turn")).to_have_count(0)
    page.keyboard.press("Enter")
    assert finish(page) == ["a\nb"]
    first = levels(page)

    page.keyboard.type("c")
    sent = sent_by(page, lambda: page.keyboard.press("Enter"))
    assert sent["messages"] == [user("a\nb"), assistant("a\nb"), user("c")]
    assert levels(page)[:4] == first == ["4"] * 4
    expect(page.locator("#draft")).to_have_value("")


def test_a_refused_message_goes_back_to_the_box(visit, scripted):
    page = visit(scripted)
    drop_picture(page, "cat")
    for bad in ("7", "many"):
        set_controls(page, top_p=bad)
        write(page, f"keep {bad}")
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("top_p")
        expect(page.locator("#draft")).to_have_value(f"keep {bad}")
        expect(page.locator(".turn")).to_have_count(0)
    set_controls(page, top_p="")
    assert generate(page) == ["[cat]keep many"]


def test_edits_are_versions_and_deletions_can_be_undone(visit, scripted):
    page = visit(scripted)
    say(page, "one")
    say(page, "two")
    button(page, "Edit the message").first.click()
    page.keyboard.type("!")
    reload(page)
    page.locator(".editor:visible textarea").press("Enter")
    assert finish(page) == ["one!"]
    button(page, "Edit the answer").click()
    page.locator(".editor:visible textarea").fill("mine")
    page.keyboard.press("Enter")
    write(page, "so")
    sent = sent_by(page, lambda: page.keyboard.press("Enter"))
    assert sent["messages"] == [user("one!"), assistant("mine"), user("so")]

    for _ in range(2):
        button(page, "Earlier version").press("Enter")
    assert shown_texts(page) == ["one", "two"]
    button(page, "Delete from here on").last.click()
    assert shown_texts(page) == ["one"]
    button(page, "Undo").click()
    button(page, "New").click()
    expect(page.locator("#welcome")).to_be_visible()
    button(page, "Undo").click()
    reload(page)
    assert shown_texts(page) == ["one", "two"]
    button(page, "New").click()
    reload(page)
    assert shown_texts(page) == []


def test_a_reload_loses_nothing(visit, scripted):
    page = visit(scripted)
    set_controls(page, max_tokens=9, seed=2**64 - 1)
    complete(page, "abc")
    completed, colours = generate(page), levels(page)
    page.get_by_role("radio", name="Chat").check()
    drop_picture(page, "cat")
    say(page, "?")
    drop_picture(page, "dog")
    write(page, "unsent")
    reload(page)
    assert shown_texts(page) == ["[cat]?"]
    expect(page.locator(".bubble img")).to_have_js_property("naturalWidth", 3)
    expect(page.locator("#control-seed")).to_have_value(str(2**64 - 1))
    assert try_again(page) == ["[cat]?"]
    button(page, "New").click()
    assert generate(page) == ["[dog]unse"]
    page.get_by_role("radio", name="Completion").check()
    assert (shown_texts(page), levels(page)) == (completed, colours)
    expect(page.locator("#draft")).to_have_value("abc")


def test_an_answer_cut_off_by_a_reload_goes_on_as_it_would_have(visit, start_scripted):
    server = start_scripted()
    page = visit(server)
    set_controls(page, max_tokens=12, seed=4)
    complete(page, "abc")
    server.post("/test/pause")
    button(page, "Send").click()
    for count in range(1, 6):
        server.post("/test/step")
        expect(page.locator(".token")).to_have_count(count)
    reload(page)
    server.post("/test/resume")
    whole = text_of(server, "abc", max_tokens=29, seed=4)
    assert shown_texts(page) == [whole[:5]]
    expect(page.locator(".ending")).to_contain_text("cut off")
    for length in (17, 29):
        button(page, "Continue").click()
        assert finish(page) == [whole[:length]]


def test_two_tabs_share_the_conversation_and_not_their_settings(visit, scripted):
    first = visit(scripted)
    set_controls(first, top_k=5)
    second = visit(scripted)
    expect(second.locator("#control-top_k")).to_have_value("5")
    set_controls(second, top_k=6)
    say(first, "one")
    expect(second.locator(".facts")).to_contain_text("4 tokens")
    say(second, "two")
    expect(first.locator(".facts").nth(1)).to_contain_text("4 tokens")
    reload(first)
    assert shown_texts(first) == ["one", "two"]
    expect(first.locator("#control-top_k")).to_have_value("5")


def test_another_tab_does_not_take_a_turn_from_under_its_stream(visit, start_scripted):
    server = start_scripted()
    first, second = visit(server), visit(server)
    say(first, "one")
    server.post("/test/pause")
    button(first, "Try again").click()
    server.post("/test/step")
    button(second, "Earlier version").click()
    server.post("/test/resume")
    assert finish(first) == ["one"]
    reload(first)
    expect(first.locator(".facts")).to_contain_text("4 tokens")
    expect(button(first, "Earlier version")).to_be_enabled()


def test_continue_never_shortens_an_answer(visit, scripted):
    page = visit(scripted)
    set_controls(page, max_tokens=6)
    complete(page, "abc")
    before = generate(page)

    def with_a_lower_limit(route):
        route.continue_(post_data=route.request.post_data_json | {"max_tokens": 3})

    page.route("**/completions", with_a_lower_limit)
    button(page, "Continue").click()
    expect(page.locator("#error")).to_contain_text("sooner than before")
    assert shown_texts(page) == before


def test_a_candidate_continues_from_exactly_its_token(visit, scripted):
    page = visit(scripted)
    set_controls(page, max_tokens=6, seed=2, top_k=3)
    complete(page, "abc")
    [drawn] = generate(page)
    set_controls(page, temperature=2, seed=3)  # An answer goes on under its own settings.
    page.locator(".token").first.focus()
    for key in ("ArrowRight", "ArrowRight", "Enter", *["ArrowDown"] * 9):
        page.keyboard.press(key)
    expect(page.locator(".candidate.cut").last).to_be_focused()
    start = drawn[:2] + page.locator(".candidate code").last.inner_text()
    page.keyboard.press("Enter")
    fields = {"forced_token_ids": [*start.encode()], "max_tokens": 9, "seed": 2, "top_k": 3}
    assert finish(page) == [text_of(scripted, "abc", **fields)]
    expect(page.locator(".token.picked")).to_have_text(start[2])
    expect(page.locator(".token.picked")).to_be_focused()
    button(page, "Earlier version").click()
    assert shown_texts(page) == [drawn]


def test_later_turns_stay_with_the_answer_that_they_followed(visit, scripted_tools):
    page = visit(scripted_tools)
    say(page, "one")
    say(page, "two")
    sent = sent_by(page, lambda: pick(page, page.locator(".token").nth(1), "]"))
    assert (sent["messages"], shown_texts(page)) == ([user("one")], ["o]e"])
    write(page, "so")
    sent = sent_by(page, lambda: page.keyboard.press("Enter"))
    assert sent["messages"] == [user("one"), assistant("o]e"), user("so")]
    pick(page, page.locator(".token").nth(1), "</s>")
    assert finish(page) == ["o"]
    for _ in range(2):
        button(page, "Earlier version").press("Enter")
    assert shown_texts(page) == ["one", "two"]


def test_a_branch_that_cannot_be_taken_changes_nothing(visit, scripted_tools):
    page = visit(scripted_tools)
    open_group(page, "Guided decoding")
    page.get_by_label("Constraint").select_option("regex")
    page.get_by_label("Pattern").fill("[a-z]+")
    set_controls(page, max_tokens=8182)  # All that the context has room for.
    say(page, "a")
    pick(page, page.locator(".token").first, "]")
    expect(page.locator("#error")).to_contain_text("The guide or a ban rules that token out")
    assert shown_texts(page) == ["a"]

    page.route("**/v1/models", lambda route: route.fulfill(json={"data": [{"id": "another"}]}))
    pick(page, page.locator(".token").last, "]")
    expect(page.locator("#error")).to_contain_text("the server now runs another")
    expect(page.locator(".pager")).to_be_hidden()


@pytest.mark.parametrize("seed", [7, ""])
def test_two_sides_share_a_seed_and_show_where_they_part(visit, scripted, seed):
    page = visit(scripted)
    page.get_by_label("Compare two settings").check()
    set_controls(page, temperature=0.8, min_p=0.6, seed=seed)
    page.get_by_role("radio", name="Side A").check()
    set_controls(page, max_tokens=60)
    expect(page.locator(".other:visible")).to_have_text(["B has 0.6"])
    complete(page, "abc")
    a, b = generate(page)
    [used] = {int(text.split()[1]) for text in page.locator(".seed").all_inner_texts()}
    assert used == (seed or used)
    assert a == text_of(scripted, "abc", max_tokens=60, seed=used)
    assert b == text_of(scripted, "abc", max_tokens=60, seed=used, min_p=0.6)
    at = len(os.path.commonprefix([a, b]))
    expect(page.locator(".head code")).to_have_text(["min_p unset", "min_p 0.6"])
    expect(page.locator(".token.parting")).to_have_text([a[at], b[at]])
    for column in page.locator(".column").all():
        expect(column.locator(".token").nth(at)).to_have_class(re.compile("parting"))
    button(page, f"They part at token {at + 1}: “{a[at]}” or “{b[at]}”").click()
    expect(page.locator(".candidate.chosen code")).to_have_text(b[at])


def test_the_conversation_goes_on_from_the_side_that_is_kept(visit, scripted):
    page = visit(scripted)
    page.get_by_label("Compare two settings").check()
    set_controls(page, max_tokens=2)
    assert say(page, "abc") == ["abc", "ab"]
    expect(page.locator(".verdict")).to_have_text("A and B agree on all of the first 2 tokens")
    button(page, "Keep").click()
    write(page, "so")
    assert sent_by(page, lambda: page.keyboard.press("Enter"))["messages"][1] == assistant("ab")

    set_controls(page, top_p=7)
    assert try_again(page)[2:] == ["so", ""]
    expect(page.locator("[data-side=B] .error").last).to_contain_text("top_p")


def test_a_link_restores_the_settings_and_nothing_else(visit, start_scripted):
    server = start_scripted(api_key="sesame")
    page = visit(server)
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#model")).not_to_be_empty()
    say(page, "private")
    write(page, "unsent")
    system = "<b id=planted>é & #\n=%"
    open_group(page, "System prompt")
    set_controls(page, top_p="", seed=2**64 - 1, system=system)
    page.get_by_label("Compare two settings").check()
    set_controls(page, top_k=4)
    button(page, "Copy link").click()
    expect(page.locator("#notice")).to_contain_text("Link copied")
    link = clipboard(page)
    stored = page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert not re.search("sesame|private|unsent", link) and "sesame" not in stored
    button(page, "Reset the settings").click()
    set_controls(page, min_p=0.3)

    page.goto(link)
    expect(page.locator("#control-min_p")).to_have_value("")
    button(page, "Undo").click()
    expect(page.locator("#control-min_p")).to_have_value("0.3")

    opened = visit(server, link + "&guide=nonsense&mode=__proto__&unknown=1")
    expect(opened.locator("#control-system")).to_be_visible()
    opened.get_by_role("radio", name="Side B").check()
    values = {"system": system, "top_p": "", "top_k": "4", "seed": str(2**64 - 1), "guide": ""}
    for name, value in (values | {"temperature": "1.2", "min_p": ""}).items():
        expect(opened.locator(f"#control-{name}")).to_have_value(value)
    assert (shown_texts(opened), opened.url) == (["private"], server.url + "/")
    expect(opened.locator("#draft")).to_have_value("unsent")
    assert server.metrics()["generated_tokens_total"] == len("private") + 1


def test_the_user_gives_each_tool_its_result(visit, scripted_tools):
    page = visit(scripted_tools)
    open_group(page, "Tools and reasoning")
    set_controls(page, tools=json.dumps(TOOLS))
    calls = said_call("get_weather", {"city": "<i>"}) + "\n" + said_call("roll", {"sides": 6})
    [content] = say(page, "<think>Hm</think>Let me see.\n" + calls)
    assert content == "Let me see."
    assert page.locator(".call-tokens").text_content() == calls + "</s>"
    expect(page.locator(".call code")).to_have_text(['{"city": "<i>"}', '{"sides": 6}'])
    assert "get_weather" in run_copy(page, "Python", sys.executable)

    page.get_by_label("Result of get_weather").fill("rain")
    reload(page)
    page.get_by_label("Result of get_weather").press("Enter")
    page.keyboard.type("<b>4</b>")
    _, asked, *results = sent_by(page, lambda: page.keyboard.press("Enter"))["messages"]
    assert (asked["content"], asked["reasoning_content"]) == ("Let me see.", "Hm")
    assert results == [
        {"role": "tool", "tool_call_id": call["id"], "content": result}
        for call, result in zip(asked["tool_calls"], ["rain", "<b>4</b>"], strict=True)
    ]
    expect(page.locator(".result code")).to_have_text(["rain", "<b>4</b>"])
    assert shown_texts(page)[1] == "<b>4</b>"


def test_a_call_that_was_cut_off_is_continued_and_not_sent_back(visit, scripted_tools):
    page = visit(scripted_tools)
    open_group(page, "Tools and reasoning")
    button(page, "Fill in an example").click()
    set_controls(page, max_tokens=55)
    say(page, said_call("get_weather", {"city": "Oslo"}))
    write(page, "so")
    assert sent_by(page, lambda: page.keyboard.press("Enter"))["messages"][1] == assistant("")
    button(page, "Delete from here on").last.click()
    button(page, "Continue").click()
    expect(page.locator(".call code")).to_have_text('{"city": "Oslo"}')
