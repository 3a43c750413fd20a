"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import ExitStack

import pytest

CHROMIUM = shutil.which("chromium")
DESKTOP, TABLET = {"width": 1280, "height": 800}, {"width": 820, "height": 1180}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("Chromium is absent")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def browse(browser):
    """Opens a URL in a page. Any console error, or request beyond that file or server, fails the test at its end."""
    faults = []
    with ExitStack() as stack:

        def open_page(url, viewport=DESKTOP, **options):
            page = stack.enter_context(browser.new_context(viewport=viewport, **options)).new_page()
            home = url.partition("#")[0] if url.startswith("file:") else "/".join(url.split("/")[:3]) + "/"

            def admit(route):
                if route.request.url.startswith((home, "data:", "blob:")):
                    return route.continue_()
                faults.append(f"requested {route.request.url}")
                return route.abort()

            page.route("**/*", admit)
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.goto(url)
            return page

        yield open_page
    assert faults == []
