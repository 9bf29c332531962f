import os
import re
import signal
import subprocess
from copy import replace

from playwright.sync_api import expect
from sklearn.datasets import load_digits

from pipeline.runtime.reporter import Reporter
from pipeline.settings import Settings
from pipeline.stages.dead_letters import dead_letter
from pipeline.web.desk.server import Desk
from pipeline.web.monitor.dashboard import dashboard
from tests.support.deployment import WEAKSTREAM
from tests.web.support import metric, publish, query, read

MARKUP = "<img src=x id=made>" + "w" * 150
PHONE = 360


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE


def test_key_presses_teach_the_demos_model(visit, stack):
    env = os.environ | {"WEAKSTREAM_WEB__PORT": "0", "WEAKSTREAM_WEB__DESK_PORT": "0"}
    command = [*WEAKSTREAM, "demo", "--serve", "--budget", "1/25"]
    demo = stack.enter_context(
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env)
    )
    stack.callback(demo.kill)
    urls = (url for line in demo.stderr for url in re.findall(r"http://\S+", line))
    desk, figures, truths = visit(next(urls)), visit(next(urls)), load_digits().target
    accuracy = figures.locator("#tiles .big").first
    expect(accuracy).to_have_text("0.0%")
    expect(figures.get_by_text("Open the desk")).to_have_attribute("href", desk.url)
    expect(desk.locator("#picture")).to_be_visible()
    for _ in range(20):
        desk.wait_for_selector("#skip:enabled")
        desk.keyboard.press(str(truths[int(desk.inner_text("#event-id").split("-")[1])]))
    expect(figures.locator(".row", has_text="Labels learned").locator("b")).to_have_text("20")
    expect(accuracy).to_have_text(re.compile(r"^[3-9]\d\.\d%"))
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0


def test_undo_skip_and_a_new_class_by_keyboard(group, desk, visit):
    fields = {MARKUP: MARKUP, "link": "http://localhost/a", "script": "javascript:void(0)"}
    publish(group.settings, "queries", [query("old", asked_at=1), query(MARKUP, fields=fields)])
    page = visit(desk.url, PHONE)
    shown, press = page.locator("#event-id"), page.keyboard.press
    expect(shown).to_have_text(MARKUP)
    assert fits(page) and not page.locator("#made").count()
    assert page.locator("#fields a").all_inner_texts() == ["http://localhost/a"]

    for key, next_id in (("d", "old"), ("ArrowLeft", MARKUP), ("ArrowRight", "old")):
        if key != "ArrowLeft":
            page.wait_for_selector("#skip:enabled")
        press(key)
        expect(shown).to_have_text(next_id)
    page.wait_for_selector("#skip:enabled")
    page.keyboard.type("/red fox\n")
    expect(page.locator("#confirm")).to_contain_text("There is no class “red fox” yet")
    press("Enter")
    expect(page.locator("#status")).to_contain_text("Saved")
    assert [(a["id"], a["label"]) for a in read(group.settings, "answers")] == [("old", "red fox")]
    page.click("#unskip")
    expect(page.locator("#classes b")).to_have_text(["cat", "dog", "red fox"])


def test_an_event_with_only_named_values_is_shown_text_first_and_as_text(group, desk, visit):
    named = {"texts": {"body": f"{MARKUP}\nhttp://localhost/a"}, "categories": {MARKUP: MARKUP}}
    named |= {"tags": {"seen": ["x", "y"]}, "times": {"at": 1500}, "numbers": {"cents": 2**40}}
    publish(group.settings, "queries", [query("q", features=[], fields={"by": "me"}, **named)])
    page = visit(desk.url, PHONE)
    expect(page.locator("#event dt")).to_have_text(["body", MARKUP, "seen", "at", "cents", "by"])
    assert page.locator("#event dd").all_inner_texts() == [
        *(named["texts"]["body"], MARKUP, "x, y", "1970-01-01T00:00:01.500Z", str(2**40), "me")
    ]
    assert fits(page) and not page.locator("#made, #event a, #picture:visible").count()


def test_signing_in(group, serve, visit):
    settings = replace(group.settings, web=Settings.of(web={"token": "right"}).web)
    first, second = (serve(Desk(settings).app).url for _ in range(2))
    page = visit(first, also=[second])
    for token, outcome in ("wrong", "That is not the token"), ("right", "Nothing to answer"):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.goto(second)
    page.fill("#token", "right")
    page.keyboard.press("Enter")
    page.click("#sign-out")
    expect(page.locator("#token")).to_be_visible()
    assert page.url == second
    page.goto(first)
    expect(page.get_by_text("Nothing to answer")).to_be_visible()


def test_the_dashboard_names_problems_and_keeps_text_as_text(group, serve, visit):
    models = [metric("learn", name, {MARKUP: 5}, predictions=5) for name in (MARKUP, "b")]
    intake = metric("intake", "labels/0", labels=100, dead_letters=1)
    publish(group.settings, "metrics", [*models, intake, metric("join", labels_early=100)])
    publish(group.settings, "dead_letters", [dead_letter("labels", 0, 3, 1, MARKUP, b"")])
    page = visit(serve(dashboard(group.settings, Reporter("w"))).url, PHONE)
    expect(page.locator("#problems")).to_contain_text("No label joins")
    expect(page.locator("#dead-letters")).to_contain_text(MARKUP)
    assert fits(page) and not page.locator("#made").count()


def test_the_dashboard_leads_with_a_rare_class(group, serve, visit):
    sums = {"labels/rows": 1000, "labels/labelled/ok": 940, f"labels/labelled/{MARKUP}": 60}
    sums |= {"labels/guessed/ok": 1000, "labels/right/ok": 940}
    publish(group.settings, "metrics", [metric("scores", "0", **sums)])
    page = visit(serve(dashboard(group.settings, Reporter("w"))).url, PHONE)
    expect(page.locator("#problems")).to_contain_text("The rare class is being missed")
    expect(page.locator("#problems + #quality td").first).to_have_text(MARKUP)
    expect(page.locator("#quality")).to_contain_text("94.0%100.0%")
    assert fits(page) and not page.locator("#made").count()
