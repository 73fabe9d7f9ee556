import shutil

import pytest
from browsing import address
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, found), None)):
        pytest.skip("no Chromium or Chrome is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file in a new page. The test fails on any console error or request."""
    pages, faults = [], []

    def open_file(path, fragment="", **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda each: each.is_navigation_request() or faults.append(each.url))
        page.goto(address(path, fragment))
        return page

    yield open_file
    for page in pages:
        page.close()
    assert not faults
