"""Fixtures that open pages in Chromium: Debian's `chromium`, or the one that CHROMIUM names."""

import os
import shutil

import pytest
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

    def open_page(server, url=None):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", on_console)
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(url or server.url)
        expect(page.locator("#model:not(:empty), #key:visible")).to_have_count(1)
        return page

    yield open_page
    context.close()
    assert faults == []
