import shutil
import threading

import pytest
lazy from playwright.sync_api import expect, sync_playwright

from siteatlas.web.app import create_listener, create_server
from siteatlas.web.settings import ServerSettings
from tests.support.commands import wait_until
from tests.support.web import CHROMIUM_FLAGS, ApiClient


@pytest.fixture(scope="session")
def start_server():
    """`start_server(**settings)` starts a real server on loopback, and returns a client for it."""
    running = []

    def start_thread(**settings):
        server, listener = create_server(ServerSettings(**settings)), create_listener("127.0.0.1", 0)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        running.append((server, thread))
        thread.start()
        wait_until(lambda: server.started)

        def stop_server():
            server.should_exit = True
            thread.join()

        return ApiClient(listener.getsockname()[1], server.config.app.state.store, stop_server)

    yield start_thread
    for server, _ in running:
        server.should_exit = True
    for _, thread in running:
        thread.join()


@pytest.fixture(scope="session")
def api(start_server):
    return start_server(max_scans=50, options={"retries": 0})


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: Playwright keeps an event loop running, which would break others' asyncio.run.
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A tab. A script error, a security policy violation, a dialog or a cross-origin request fails the test."""
    errors = []

    def check_request(request):
        navigates = request.is_navigation_request() and request.frame == tab.main_frame
        own = request.url.split("/")[:3] == tab.url.split("/")[:3] or request.url.startswith(("data:", "blob:"))
        if not (own or navigates):
            errors.append(request.url)

    with browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        tab.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        tab.on("request", check_request)
        yield tab
    assert not errors
