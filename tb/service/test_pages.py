"""The pages in headless Chromium."""

import json
import os
import re
import shutil
import subprocess

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from tb.lib.tools import require
from tb.ocs.rig import new_switch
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
        cells = page.locator("#ports tr[data-key='2-7']").locator("td")
        expect(cells).to_have_text(["2", f"7{alias}", "LOCKED", loss, "RetryDisconnect"])
        expect(page.locator("#map .LOCKED")).to_have_count(2)
        expect(page.locator("#map .DARK title")).to_have_text("5 to 1: DARK, no light")
        assert page.locator("img").count() == 0
        page.check("#idle")
        expect(page.locator("#ports tr")).to_have_count(3 + 2 * (PORTS - 3))

        page.click("text=API")
        for path, methods in service.http.get("/openapi.json").json()["paths"].items():
            for method in methods:
                expect(page.get_by_text(f"{method.upper()} {path}", exact=True)).to_be_visible()
        assert not errors
        assert all(url.startswith(service.url) for url in requests)
        page.click("text=Live map")
        expect(page.locator("#summary")).to_contain_text("2 of 3 circuits")
    expect(page.locator("#summary")).to_contain_text("Not live: the service does not answer")
    expect(page.locator("#summary")).to_contain_text(re.compile(r"is from .*, [2-9] s ago"))


def inputs_shown(page):
    return page.locator("#ports td:first-child b")


def test_trouble_comes_first_by_name_and_the_table_sorts_and_filters(page, service):
    client, switch = service.client, service.switch
    switch.plant.path_loss_db[[0, 1, 2, 3], [4, 5, 6, 7]] = 1.0, 2.0, 1.5, 0.5
    client.replace({1: 5, 2: 6, 3: 7, 4: 8})
    client.describe("in4", alias="leaf 4", description="rack B, row 2")
    page.goto(service.url)
    expect(page.locator("#summary")).to_contain_text("The worst is input 2 to output 6")
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#free-outputs")).to_have_text("1\N{EN DASH}4")
    expect(page.locator("#key")).to_contain_text("OVER_BUDGET")

    client.describe("in4", launch_dbm=2.0)
    expect(page.locator("#troubles")).to_contain_text("OVER_BUDGET: input 4 (leaf 4) to output 8")
    expect(inputs_shown(page)).to_have_text(list("4231"))
    expect(page.locator("#ports small").first).to_have_text("rack B, row 2")
    for heading, order in (("Input", "1234"), ("Loss", "4231"), ("Loss", "1324")):
        page.click(f"th >> text={heading}")
        expect(inputs_shown(page)).to_have_text(list(order))
    for wanted, found in (("LEAF", ["4"]), ("out7", ["3"]), ("6", ["2", "6"])):
        page.fill("#filter", wanted)
        expect(inputs_shown(page).filter(has_text=re.compile("."))).to_have_count(len(found))
        assert set(inputs_shown(page).all_inner_texts()) == set(found)


def test_an_operator_connects_and_disconnects_on_a_phone_and_keeps_a_selection(page, service):
    service.client.describe("in2", alias="a-very-long-alias-without-any-space" * 2)
    page.set_viewport_size({"width": 390, "height": 800})
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(service.url)
    for source, outcome in (("2", "LOCKED"), ("3", "refused: output 7 is in use by input 2")):
        page.fill("#source", source)
        page.fill("#target", "7")
        page.click("#connect button")
        expect(page.locator("#outcome")).to_contain_text(outcome)
    assert service.client.routes() == {2: 7}

    page.locator("#ports span").first.select_text()
    service.client.describe("in2", launch_dbm=2.0)
    expect(page.locator("#ports td").nth(2)).to_have_text("OVER_BUDGET")
    assert page.evaluate("String(getSelection())").startswith("a-very-long")
    assert page.locator(".scrolls").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#ports td").first.bounding_box()["width"] > 150  # room for an alias

    page.click("#ports >> text=Disconnect")
    expect(page.locator("#outcome")).to_contain_text("DISCONNECTED")
    assert service.client.routes() == {}


def test_the_api_page_explains_itself_and_its_calls_run_as_copied(page, state):
    require("curl")
    with running(state, TOKEN, new_switch(ocs={"ports": 88}).start()) as service:
        page.goto(f"{service.url}/docs")
        expect(page.locator("#token")).to_contain_text("needs its token")
        expect(page.locator("#token")).to_contain_text("more loss than the link bears")
        expect(page.locator("#errors tr", has_text="409")).to_contain_text("CONFLICT")
        calls = page.locator("pre", has_text="curl").all_inner_texts()
        environment = {"PATH": os.environ["PATH"], "LIGHTPACE_TOKEN": TOKEN}
        answers = [
            json.loads(subprocess.check_output(c, shell=True, env=environment)) for c in calls
        ]
    assert len(answers) == 8
    assert not any(answer.get("error") for answer in answers)


def test_the_live_page_asks_for_the_token(page, state):
    with running(state, TOKEN) as service:
        service.client.connect(1, 1)
        page.goto(service.url)
        expect(page.locator("#summary")).to_contain_text("enter the token")
        for wrong in (TOKEN.upper(), "zu kurz, überdies"):
            page.fill("#token", wrong)
            page.press("#token", "Enter")
            expect(page.locator("#summary")).to_contain_text("that token is wrong")
        page.fill("#token", TOKEN)
        expect(page.locator("#summary")).to_contain_text("1 of 1 circuits")
        page.reload()
        expect(page.locator("#summary")).to_contain_text("1 of 1 circuits")
        page.click("#forget")
        expect(page.locator("#summary")).to_contain_text("enter the token")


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
