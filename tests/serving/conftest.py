import os
import shutil
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from kgner.batch import Pipeline


@pytest.fixture(scope="session")
def dictionary_pipeline(tmp_path_factory):
    """Return a pipeline with a small dictionary and no model."""
    path = tmp_path_factory.mktemp("terms") / "terms.tsv"
    terms = ["高血压\t疾病\tI10", "胃痛\t症状\tR10", "发热\t症状\tR50", "龋齿\t疾病\tK02"]
    path.write_text("\n".join(terms), encoding="utf-8")
    return Pipeline(dictionaries=(path,)).load()


@pytest.fixture(scope="session")
def run_server():
    """Return a context manager that runs an application on a loopback port and yields its URL."""

    @contextmanager
    def serve_app(app, port=0):
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        with socket.create_server(("127.0.0.1", port)) as listener:
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                thread.join(30)

    return serve_app


@pytest.fixture(scope="session")
def make_stub_pipeline(dictionary_pipeline):
    """Return a factory of pipelines whose last component is the given function."""

    def make_pipeline(function):
        function.requires, function.assigns = (), ()
        return replace(dictionary_pipeline, components=[function])

    return make_pipeline


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail = pytest.fail if os.environ.get("KGNER_REQUIRE_ALL") == "1" else pytest.skip
        skip_or_fail("The page is tested in Chromium. Install it with: apt-get install chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=os.geteuid() != 0,  # Root cannot use the sandbox.
            args=["--disable-background-networking", "--disable-component-update"],
        )
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Yield a factory of pages. Fail if one throws, runs text as a script or loads another site."""
    pages, errors, requested = [], [], []

    def create_page(url, **options):
        pages.append(page := browser.new_page(**{"locale": "en-GB"} | options))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        return page

    yield create_page
    for page in pages:
        assert page.evaluate("window.ran") is None
        page.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "blob:")) for url in requested)
