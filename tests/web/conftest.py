import shutil
from contextlib import ExitStack

import pytest

from pipeline.kafka.embedded import EmbeddedGroup
from pipeline.settings import Settings
from pipeline.web.address import listen
from pipeline.web.desk.server import Desk
from pipeline.web.site import serving
from tests.web.support import Client


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def group():
    """An embedded broker with the pipeline's topics, and no worker."""
    return EmbeddedGroup(Settings.of(web={"port": 0, "desk_port": 0}))


@pytest.fixture
def serve(group, stack):
    return lambda app: Client(stack.enter_context(serving(app, listen(group.settings.web, "port"))))


@pytest.fixture
def desk(group, serve):
    return serve(Desk(group.settings).app)


@pytest.fixture(scope="module")
def browser(needs):
    from playwright.sync_api import expect, sync_playwright

    needs("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and load nothing from another host."""
    pages, faults = [], []

    def open_page(url, width=1100, also=()):
        size, ours = {"width": width, "height": 800}, (url, "data:", *also)
        pages.append(
            page := browser.new_context(viewport=size, ignore_https_errors=True).new_page()
        )
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(ours) or faults.append(r.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not faults
