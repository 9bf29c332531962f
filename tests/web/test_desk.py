import json
import re
import subprocess
from copy import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.clock import now_ms
from pipeline.settings import DAY, Settings
from pipeline.web.desk.board import Board
from pipeline.web.desk.cards import card
from pipeline.web.desk.context import hotkeys
from pipeline.web.desk.leases import LEASE, Leases
from pipeline.web.desk.server import Desk
from tests.support.deployment import WEAKSTREAM, eventually
from tests.web.support import Client, items, publish, query, read

SETTINGS = Settings.of()


def board_of(*queries):
    board = Board(SETTINGS)
    board.read(items(SETTINGS, "queries", queries))
    return board


@given(st.data())
def test_the_order_of_the_topics_does_not_matter(data):
    asked = [("closed", 10), ("answered", 10), ("again", 10), ("again", 30), ("open", 10)]
    closures = [query(id_, asked_at=10, reason="labelled") for id_ in ("closed", "again")]
    answers = [{"id": id_, "timestamp": 20, "label": "cat"} for id_ in ("answered", "again")]
    topics = [
        items(SETTINGS, "queries", [query(id_, asked_at=time) for id_, time in asked]),
        items(SETTINGS, "closures", closures),
        items(SETTINGS, "answers", answers),
    ]
    board = Board(SETTINGS)
    for unread in data.draw(st.permutations([topic for topic in topics for _ in topic])):
        board.read([unread.pop(0)])
    assert set(board.newest_first(now_ms())) == {(None, "again", 30), (None, "open", 10)}


def test_an_abandoned_query_returns_and_an_expired_one_leaves():
    now, leases = now_ms(), Leases(board_of(query("q")))
    key = leases.deal(leases.renew("a", [], now), now)
    assert key.id == "q"
    assert leases.deal(leases.renew("b", [key], now), now) is None
    assert leases.deal(leases.renew("b", [], now + LEASE), now + LEASE) == key
    assert leases.renew("a", [key], now + LEASE).held == []
    assert leases.deal(leases.renew("b", [key], now + DAY), now + DAY) is None


@given(st.lists(st.text(min_size=1, max_size=4), unique=True, max_size=50))
def test_keys_differ_and_stay_put(classes):
    keys = hotkeys(classes)
    assert len({key for key in keys.values() if key}) == min(len(classes), 36)
    assert hotkeys(classes[:-1]).items() <= keys.items()


def test_a_wide_event_shows_its_oddest_feature_first():
    usual = [query(str(n), features=[float(n % 3)] * 20) for n in range(30)]
    odd = query("odd", features=[1.0] * 17 + [50.0, float("nan"), float("inf")])
    shown = card(odd, board_of(*usual, odd).context, SETTINGS.features)["features"]
    assert (shown[0]["name"], shown[0]["value"], len(shown)) == ("feature 18", 50, 20)


def test_annotators_get_different_queries_and_each_is_answered_once(group, desk):
    publish(group.settings, "queries", [query("q", stream=name) for name in "xy"])
    first, second = desk.card("a"), desk.card("b")
    assert {first["stream"], second["stream"]} == {"x", "y"}
    assert desk.turn("c", deal=True)["card"] is None
    assert desk.answer(first, "x" * 201)[0] == desk.answer(first, "")[0] == 400
    assert [desk.answer(first, label)[0] for label in ("dog", "cat", "dog")] == [200, 409, 200]
    [answer] = read(group.settings, "answers")
    assert (answer["id"], answer["stream"], answer["label"]) == ("q", first["stream"], "dog")

    assert desk.turn("b", skip=second["key"], deal=True)["card"] is None
    assert desk.card("c")["key"] == second["key"]


def test_an_answer_is_not_confirmed_while_kafka_is_down(group, serve, monkeypatch):
    publish(group.settings, "queries", [query("q")])
    monkeypatch.setattr("pipeline.web.desk.server.PATIENCE", 0.5)
    desk = serve(Desk(group.settings).app)
    shown = desk.card()
    del group._host  # the embedded broker ends with its host
    assert desk.answer(shown, "dog")[0] == 503
    assert desk.turn(holding=[shown["key"]])["holding"] == [shown["key"]]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
        {"Host": "other.test", "Origin": "http://other.test"},
    ],
)
def test_another_site_cannot_answer(group, desk, headers):
    publish(group.settings, "queries", [query("q")])
    assert desk.answer(desk.card(), "dog", headers)[0] in (403, 415)
    assert desk.turn()["open"] == 1


def test_a_token_guards_the_desk(group, serve):
    settings = replace(group.settings, web=Settings.of(web={"token": "sésame"}).web)
    desk = serve(Desk(settings).app)
    assert desk.request("/")[0] == desk.request("/api/turn", {"tab": "a"})[0] == 401
    assert desk.request("/", headers={"Authorization": "Bearer wrong"})[0] == 401
    assert desk.request("/", headers={"Authorization": "Bearer sésame".encode()})[0] == 200


def test_a_killed_desk_loses_no_query_and_repeats_none(deploy, stack):
    pipeline = deploy()
    for role in ("queries", "closures", "answers"):
        pipeline.create(role, partitions=2)
    pipeline.send("queries", [query(id_) for id_ in "abc"])

    def start():
        command = [*WEAKSTREAM, "annotate", "--port", "0", "--config", pipeline.config]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        return process, Client(re.search(r"http\S+", process.stdout.readline())[0])

    process, desk = start()
    answered, held = desk.card("a"), desk.card("b")
    assert desk.answer(answered, "dog")[0] == 200
    process.kill()
    _, desk = start()
    assert eventually(desk.turn)["open"] == 2
    assert desk.turn("b", holding=[held["key"]])["holding"] == [held["key"]]
    assert {desk.card("a")["id"], held["id"], answered["id"]} == set("abc")


def test_an_answer_is_spelt_as_its_class_and_a_blank_is_refused(group, desk):
    publish(group.settings, "queries", [query("q")])
    status, text = desk.answer(card := desk.card(), "n/a")
    assert status == 400 and "means no label" in text
    assert json.loads(desk.answer(card, " CAT ")[1])["label"] == "cat"
