"""What a user does on the playground's page, and what it then shows."""

import json
import os
import subprocess

from pictures import file_of, spelling
from playwright.sync_api import expect


def set_controls(page, **values):
    for name, value in values.items():
        page.locator(f"#control-{name}").fill(str(value))


def open_group(page, title):
    page.locator("summary", has_text=title).click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def write(page, message):
    page.get_by_label("Message", exact=True).fill(message)


def complete(page, prompt):
    page.get_by_role("radio", name="Completion").check()
    page.get_by_label("Text to continue").fill(prompt)


def finish(page):
    """Waits for what is running, and gives the text of each answer in view."""
    expect(page.locator("#status")).to_contain_text("Done")
    return shown_texts(page)


def generate(page):
    button(page.locator("#composer"), "Send").click()
    return finish(page)


def say(page, message):
    write(page, message)
    page.keyboard.press("Enter")
    return finish(page)


def try_again(page):
    button(page, "Try again").last.click()
    return finish(page)


def pick(page, token, candidate):
    token.click()
    page.locator(".candidate").get_by_text(candidate, exact=True).click()


def reload(page):
    page.reload()
    expect(page.locator("#model")).not_to_be_empty()


def shown_texts(page):
    return page.locator(".content").evaluate_all(
        """(all) => all.map((tokens) => {
          const copy = tokens.cloneNode(true);
          for (const other of copy.querySelectorAll(".omitted, .prompt")) other.remove();
          return copy.textContent;
        })"""
    )


def sent_by(page, act):
    """The body of the request for an answer that `act` makes the page send."""
    with page.expect_request("**/completions") as sent:
        act()
    finish(page)
    return json.loads(sent.value.post_data)


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def drop_picture(page, name):
    """The scripted model reads it as [NAME]."""
    transfer = page.evaluate_handle(
        """([bytes, name]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([new Uint8Array(bytes)], name, { type: "image/png" }));
          return transfer;
        }""",
        [list(file_of(spelling(name))), f"{name}.png"],
    )
    page.dispatch_event("#composer", "drop", {"dataTransfer": transfer})
    expect(page.get_by_alt_text(f"{name}.png")).to_have_js_property("naturalWidth", len(name))


def run_copy(page, client, *interpreter):
    button(page, "Code").click()
    page.get_by_role("radio", name=client).check()
    button(page, "Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    page.keyboard.press("Escape")
    program = clipboard(page)
    assert "sesame" not in program
    env = os.environ | {"TOKENDRAW_API_KEY": "sesame", "no_proxy": "127.0.0.1"}
    return subprocess.check_output([*interpreter, "-c", program], env=env, text=True)
