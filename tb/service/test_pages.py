"""The pages in headless Chromium."""

import json
import shutil

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from tb.lib.tools import require
from tb.service.rig import PORTS, ROUTE, TOKEN, cross_connect, running, serving

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    yield page
    page.close()


def test_the_live_page_follows_the_switch_and_shows_aliases_as_text(page, state):
    alias, requests, errors = '<img src=x onerror="document.title=1">&amp;', [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.extend([message.text] * (message.type == "error")))
    with running(state) as service:
        page.goto(service.url)
        expect(page.locator("#summary")).to_contain_text("0 of 0 circuits")
        service.client.describe("out7", alias=alias)
        service.client.replace({2: 7, 5: 1})
        service.switch.cut_fibre(5)
        service.client.connect(8, 8)
        loss = f"{service.client.circuits()[0].insertion_loss_db:.2f} dB"
        cells = page.locator("#ports tr").first.locator("td")
        expect(cells).to_have_text(["2", "", "7", alias, "LOCKED", loss])
        expect(page.locator("#map circle.LOCKED")).to_have_count(2)
        expect(page.locator("#map circle.DARK")).to_have_text("5 to 1: DARK, no light")
        assert page.locator("img").count() == 0
        page.check("#idle")
        expect(page.locator("#ports tr")).to_have_count(PORTS)

        page.click("text=API")
        for path, methods in service.http.get("/openapi.json").json()["paths"].items():
            for method in methods:
                expect(page.get_by_text(f"{method.upper()} {path}", exact=True)).to_be_visible()
        example = json.loads(page.locator("pre", has_text="cross_connect").inner_text())
        assert cross_connect(12, 88).items() <= example.items()
        assert not errors
        assert all(url.startswith(service.url) for url in requests)
        page.click("text=Live map")
        expect(page.locator("#summary")).to_contain_text("2 of 3 circuits")
    expect(page.locator("#summary")).to_contain_text("Not live")


def test_the_live_page_asks_for_the_token(page, state):
    with running(state, TOKEN) as service:
        service.client.connect(1, 1)
        page.goto(service.url)
        expect(page.locator("#summary")).to_contain_text("enter the token")
        page.fill("#token", TOKEN)
        expect(page.locator("#summary")).to_contain_text("1 of 1 circuits")


def test_a_page_of_another_origin_cannot_move_a_mirror(page, service):
    attempts = """async ([url, body]) => {
        const typed = {"Content-Type": "application/json"};
        for (const request of [
            {method: "POST", mode: "no-cors", body},
            {method: "POST", mode: "no-cors", body: new Blob([body])},
            {method: "POST", headers: typed, body},
        ]) await fetch(url, request).catch(() => null);
    }"""
    arguments, other = [service.url + ROUTE, json.dumps(cross_connect(1, 2))], FastAPI()
    other.get("/")(lambda: HTMLResponse("<p>Another site"))
    with serving(other) as url:
        page.goto(url)
        page.evaluate(attempts, arguments)
    assert service.client.routes() == {}
    page.goto(service.url)
    page.evaluate(attempts, arguments)
    assert service.client.routes() == {1: 2}
