"""What goes wrong in a day at the desk, in a browser and on real Kafka."""

import asyncio
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
from aiohttp import ClientSession, DummyCookieJar, web
from playwright.sync_api import expect

from pipeline.clock import now_ms
from pipeline.web.desk.server import Desk
from pipeline.web.site import serving
from tests.estate.secured import certify
from tests.support.broker import Broker
from tests.support.deployment import Deployment, eventually
from tests.web.support import Client, publish, query, read

PHONE = 360


class Site:
    """A desk that can be stopped, and started again at the same address."""

    def __init__(self, pipeline, stack, queries=()):
        self.settings, self._port, self._running = pipeline.settings, 0, ExitStack()
        for role in ("queries", "closures", "answers", "metrics"):
            pipeline.create(role)
        publish(self.settings, "queries", queries)
        stack.callback(self.stop)
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port = listener.getsockname()[1]
        self.url = self._running.enter_context(serving(Desk(self.settings).app, listener))

    def stop(self):
        self._running.close()

    @property
    def answers(self):
        return [(answer["id"], answer["label"]) for answer in read(self.settings, "answers")]


def numbered(count, **changes):
    """They are dealt from q0 up."""
    return [query(f"q{n}", asked_at=now_ms() - 1000 * (n + 1), **changes) for n in range(count)]


def ready(page, id_):
    expect(page.locator("#event-id")).to_have_text(id_)
    page.wait_for_selector("#skip:enabled")


def states(page):
    return page.locator("#recent .state")


def test_slips_of_the_hand_are_caught_or_can_be_mended(deploy, stack, visit):
    site = Site(deploy(), stack, numbered(5, features=[124954.7, 0.1]))
    page = visit(site.url)
    ready(page, "q0")
    assert page.locator(".feature b").all_inner_texts() == ["124954.7", "0.1"]
    page.click("#who")
    page.keyboard.type("day shift\n")
    page.evaluate("""() => new MutationObserver((_, observer) => {
        observer.disconnect();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "d", bubbles: true }));
    }).observe(document.getElementById("event-id"), { childList: true })""")
    page.keyboard.press("d")  # and again, as soon as the next query is drawn
    ready(page, "q1")
    page.keyboard.type("/ CAT\n")
    ready(page, "q2")
    page.keyboard.type("/dgo\n")
    expect(page.locator("#confirm button").first).to_have_text("dog")
    page.keyboard.press("Enter")
    ready(page, "q3")
    expect(states(page)).to_have_text(["Saved"] * 3)
    page.get_by_label("The class of q0").select_option("cat")
    eventually(lambda: len(site.answers) == 4)
    assert site.answers == [("q0", "dog"), ("q1", "cat"), ("q2", "dog"), ("q0", "cat")]
    assert {answer["annotator"] for answer in read(site.settings, "answers")} == {"day shift"}

    page.keyboard.type("/n/a\n")
    page.get_by_text("Add “n/a” as a new class").click()
    expect(page.locator("#refusals")).to_contain_text("means no label")
    page.wait_for_selector("#skip:enabled")
    page.keyboard.press("c")
    expect(states(page).first).to_have_text("Saved")
    page.reload()
    page.get_by_text("Dismiss").click()
    expect(page.locator("#refusals")).to_be_hidden()


def test_a_restart_of_the_desk_loses_no_answer_class_or_hold(deploy, stack, visit):
    site = Site(deploy(), stack, numbered(4))
    first = visit(site.url)
    ready(first, "q0")
    second = visit(site.url)
    ready(second, "q1")
    first.keyboard.type("/red fox\n\n")
    expect(second.locator("#classes b")).to_have_text(["cat", "dog", "red fox"])
    ready(first, "q2")

    site.stop()
    expect(first.locator("#trouble")).to_contain_text("The desk is down")
    first.keyboard.press("d")
    context = first.context
    first.close()
    site.start()
    newcomer = Client(site.url).card("newcomer")
    assert newcomer["id"] != "q1" and {"name": "red fox", "key": "r"} in newcomer["classes"]
    context.new_page().goto(site.url)
    eventually(lambda: len(site.answers) == 2)
    assert site.answers == [("q0", "red fox"), ("q2", "dog")]
    ready(second, "q1")


def test_sixty_classes_on_a_phone_keep_their_keys_and_the_event_in_view(deploy, stack, visit):
    names = [f"{kind} {n}" for kind in ("refund", "card", "transfer") for n in range(20)]
    shares = dict.fromkeys(names, 0.005) | {"transfer 7": 0.7}
    wide = numbered(1, features=[1.0] * 40, probabilities=shares, guess="transfer 7", stream="a")
    other = query("other", asked_at=1, stream="b", probabilities={"card 1": 0.5, "card 0": 0.5})
    site = Site(deploy(), stack, [*wide, other])
    page = visit(site.url, PHONE)
    ready(page, "q0")
    expect(page.locator("#classes b").first).to_have_text("transfer 7")
    for part in ("#event-id", "#classes button >> nth=0"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.keyboard.type("/card 0")
    [key] = page.locator("#classes kbd").all_text_contents()
    page.click("#classes button")
    ready(page, "other")
    expect(page.locator("#event-id")).to_be_in_viewport()
    assert page.locator("#classes button", has_text="card 0").locator("kbd").text_content() == key


def test_a_restart_of_the_broker_is_named_and_each_answer_is_sent_once(
    needs, stack, visit, tmp_path
):
    needs("kafka")
    broker = stack.enter_context(Broker(tmp_path / "kafka"))
    site = Site(Deployment(broker, tmp_path), stack, numbered(3))
    page = visit(site.url)
    ready(page, "q0")
    expect(page.locator("#trouble")).to_contain_text("No worker is running")
    page.keyboard.press("c")
    ready(page, "q1")
    broker.kill()
    page.keyboard.press("d")
    expect(page.locator("#trouble")).to_contain_text(broker.bootstrap, timeout=30_000)
    expect(states(page).first).to_have_text("Waiting to be saved")
    broker.start()
    expect(states(page)).to_have_text(["Saved"] * 2)
    assert site.answers == [("q0", "cat"), ("q1", "dog")]


def test_the_model_learns_a_change_and_the_columns_that_drove_its_guess_are_marked(
    deploy, stack, visit
):
    pipeline = deploy(features={"names": ["noise", "heat"]}, queries={"budget": "1/50"})
    X, now = np.random.default_rng(0).normal(size=(900, 2)), now_ms()
    keys = [{"id": str(n), "timestamp": now + n} for n in range(900)]
    site = Site(pipeline, stack)
    pipeline.send("labels", [keys[n] | {"label": "cd"[int(X[n, 1] > 0)]} for n in range(600)])
    pipeline.send("features", [key | {"features": x} for key, x in zip(keys, X, strict=True)])
    worker = pipeline.start()
    pipeline.wait_for("predictions", 900, 180)
    page = visit(site.url)
    page.wait_for_selector("#skip:enabled")
    page.keyboard.press("c")
    expect(states(page)).to_have_text(["Saved"])
    page.locator("#recent select").select_option("d")
    eventually(lambda: pipeline.figures("learn").get("answers_corrected") == 1)

    pipeline.stop(worker)
    expect(page.locator("#trouble")).to_contain_text("No worker is running", timeout=30_000)
    site.stop()
    publish(
        site.settings, "queries", [query("hot", features=[0.0, 2.0], guess="d", asked_at=now_ms())]
    )
    site.start()
    page.reload()
    ready(page, "hot")
    expect(page.locator(".feature .drove")).to_have_text(["heat"])


def proxy_to(url):
    async def forward(request):
        headers = {
            name: value for name, value in request.headers.items() if name != "Content-Length"
        }
        async with ClientSession(cookie_jar=DummyCookieJar(), auto_decompress=False) as client:
            address, body = url + request.match_info["rest"], await request.read()
            reply = await client.request(
                request.method, address, data=body, headers=headers, allow_redirects=False
            )
            return web.Response(status=reply.status, body=await reply.read(), headers=reply.headers)

    app = web.Application()
    app.router.add_route("*", "/teams/desk/{rest:.*}", forward)
    return app


@contextmanager
def serving_tls(app, tls):
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=1)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(step):
        asyncio.run_coroutine_threadsafe(step, loop).result()

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()

    run(start())
    yield f"https://127.0.0.1:{runner.addresses[0][1]}"
    run(runner.cleanup())
    loop.call_soon_threadsafe(loop.stop)


def test_behind_a_proxys_tls_and_sub_path_with_a_registry(deploy, registry, stack, visit, tmp_path):
    site = Site(deploy(registry={"url": registry.url}, web={"token": "right"}), stack, numbered(1))
    certify(tmp_path, "proxy")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "proxy.crt", tmp_path / "proxy.pem")
    url = stack.enter_context(serving_tls(proxy_to(site.url), tls))
    page = visit(f"{url}/teams/desk/")
    page.fill("#token", "right")
    page.keyboard.press("Enter")
    ready(page, "q0")
    page.keyboard.press("d")
    expect(states(page)).to_have_text(["Saved"])
    assert site.answers == [("q0", "dog")]
    page.click("#sign-out")
    expect(page.locator("#token")).to_be_visible()
