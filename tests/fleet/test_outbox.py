import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge import InputError
from kanedge.fleet.budget import Budget
from kanedge.fleet.delivery import Delivery
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.fleet.topics import checked_prefix, robot_topic
from kanedge.io.queue import Item


def item(number, kind=Kind.severity):
    return Item("r", str(number), kind, bytes(800))


def keys(items):
    return [(each.id, each.kind) for each in items]


def test_at_its_limit_it_sheds_masks_then_pictures_then_results_and_counts_each(tmp_path):
    outbox = Outbox(tmp_path, limit_mb=0.005)
    outbox.put("a", [item(0), item(0, Kind.picture), item(0, Kind.mask), item(1), item(2)])
    outbox.settle("a", sent=keys([item(2)]), again=[], stored=[])
    dropped = [outbox.put("a", [item(number)]) for number in (3, 4, 5, 6)]
    assert dropped == [{"masks": 1}, {"pictures": 1}, {"results": 1}, {"results": 1}]
    assert Outbox(tmp_path).shed() == {"masks": 1, "pictures": 1, "results": 2}
    assert [each.id for each in Outbox(tmp_path).unsent("a", 9)] == ["1", "3", "4", "5", "6"]


def test_one_brokers_run_sheds_nothing_of_anothers(tmp_path):
    Outbox(tmp_path).put("a", map(item, range(9)))
    assert Outbox(tmp_path, limit_mb=0.002).put("b", map(item, range(9, 12))) == {"results": 1}
    assert [backlog.unsent for backlog in Outbox(tmp_path).backlogs()] == [9, 2]


def test_a_receipt_from_one_broker_deletes_nothing_of_anothers(tmp_path):
    outbox = Outbox(tmp_path)
    outbox.put("a", [item(0)])
    outbox.settle("b", [], [], stored=keys([item(0)]))
    assert outbox.backlog("a").unsent == 1 and outbox.unsent("b", 9) == []


def test_other_databases_and_newer_formats_are_left_alone(tmp_path):
    Outbox(tmp_path / "new").backlogs()
    sqlite3.connect(tmp_path / "new/outbox.db").execute("PRAGMA user_version = 99")
    sqlite3.connect(tmp_path / "outbox.db").execute("CREATE TABLE mine (a)")
    with pytest.raises(InputError, match="needs a newer kanedge"):
        Outbox(tmp_path / "new").backlogs()
    with pytest.raises(InputError, match="not a kanedge outbox"):
        Outbox(tmp_path).backlogs()


def test_an_old_outbox_gets_its_index_when_it_is_only_drained(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored/0.1.0/fleet/outbox.db", tmp_path)
    (backlog,) = (outbox := Outbox(tmp_path, limit_mb=1)).backlogs()
    outbox.send_again(backlog.destination)
    assert outbox.robots(backlog.destination) == ["rover"]
    assert outbox._db.execute("PRAGMA index_info(by_robot)").fetchall()


class Link:
    """A sender, a broker that acknowledges everything, and a collector, on a made-up clock."""

    def __init__(self, folder):
        self.outbox, self.now, self.carried, self.survey = Outbox(folder), 0, [], set()
        self.restart()

    def restart(self):
        self.delivery = Delivery(self.outbox, "a", lambda: self.now)

    def step(self, collector=None, lose_messages=False, lose_receipts=False):
        self.now += 5
        if collector:
            self.delivery.collector_said(collector, online=True)
        sent = []
        self.delivery.advance(lambda each: sent.append(each) or True)
        for key in keys(sent):
            self.carried.append(key[0])
            self.delivery.acknowledged(key)
            if collector and not lose_messages:
                self.survey.add(key[0])
                if not lose_receipts:
                    self.delivery.receipt(key)


def test_with_no_collector_each_goes_once_and_a_late_collector_gets_them_all(tmp_path):
    link, names = Link(tmp_path), [str(number) for number in range(450)]
    link.outbox.put("a", map(item, names))
    for _ in range(20):
        link.step()
    link.restart()
    link.step()
    assert link.carried == names and link.outbox.backlog("a").awaiting_receipt == 450
    for _ in range(4):
        link.step("c")
    assert link.carried == 2 * names and link.outbox.backlogs() == []


@given(st.lists(st.tuples(st.sampled_from([None, "c", "d"]), *[st.booleans()] * 3), max_size=15))
def test_whatever_is_lost_everything_arrives_and_nothing_is_deleted_early(tmp_path_factory, steps):
    link = Link(tmp_path_factory.mktemp("outbox"))
    for number, (collector, *losses, killed) in enumerate(steps):
        link.outbox.put("a", [item(number)])
        link.step(collector, *losses)
        held = link.outbox.backlog("a")
        assert held.unsent + held.awaiting_receipt + len(link.survey) > number
        if killed:
            link.restart()
    for _ in range(4 + len(steps)):  # The wait for a receipt grows with the outage.
        link.step("c")
    assert len(link.survey) == len(steps) and link.outbox.backlogs() == []


def test_each_survey_that_is_collecting_must_send_its_receipt(tmp_path):
    link = Link(tmp_path)
    link.outbox.put("a", [item(0), item(1)])
    link.delivery.collector_said("c", True, "first", others=["second"])
    link.step()
    for key in keys([item(0), item(1)]):
        link.delivery.receipt(key, "first")
    link.delivery.receipt(("0", Kind.severity), "second")
    link.step(), link.step()
    assert link.carried == ["0", "1", "1"]
    link.delivery.collector_said("d", False, "second")
    link.step()
    assert link.outbox.backlogs() == []


def test_pictures_that_get_no_receipt_hold_up_nothing_and_are_tried_ever_less_often(tmp_path):
    link, carried = Link(tmp_path), []
    link.outbox.put("a", [item(n, kind) for n in range(300) for kind in (Kind.picture, Kind.mask)])
    for link.now in range(0, 1000, 5):
        link.delivery.collector_said("c", True, "survey")
        before = len(carried)
        link.delivery.advance(lambda each: carried.append(each) or True)
        for key in keys(carried[before:]):
            if key[1] is Kind.mask:
                link.delivery.receipt(key, "survey")
            else:
                link.delivery.acknowledged(key)
    left = link.outbox.backlog("a")
    assert left.unsent + left.awaiting_receipt == 300 and len(carried) < 300 + 16 * 9


def test_a_robot_name_that_gets_no_receipt_holds_up_no_other_and_is_named(tmp_path):
    link, denied = Link(tmp_path), []

    def send(each):
        if each.robot == "r":
            link.delivery.receipt((each.id, each.kind))
        else:
            denied.append(each)
        return True

    link.outbox.put("a", [Item("denied", f"d{n}", Kind.severity, b"") for n in range(300)])
    link.outbox.put("a", [item(n, kind) for n in range(300) for kind in (Kind.severity, Kind.mask)])
    for link.now in range(0, 1000, 5):
        link.delivery.collector_said("c", True)
        before = len(denied)
        link.delivery.advance(send)
        for key in keys(denied[before:]):
            link.delivery.acknowledged(key)
    left = link.outbox.backlog("a")
    assert left.unsent + left.awaiting_receipt == 300 and len(denied) < 200 * 9
    assert link.delivery.unanswered == ["denied"]


def test_the_budget_holds_over_an_hour_and_masks_give_way_first():
    now, spent = [0], 0
    budget = Budget(1, lambda: now[0])
    for now[0] in range(3600):
        while budget.allows():
            budget.spend("", bytes(920))
            spent += 1000
    now[0] += 10
    assert spent == pytest.approx(1e6, rel=0.02)
    assert budget.allows() and not budget.allows(optional=True)


def test_names_cannot_alter_a_topic():
    assert robot_topic("farm/k", "../a+#", "mask") == "farm/k/..%2Fa%2B%23/mask"
    for prefix in ("", "a/#", "+", "$SYS", "a//b"):
        with pytest.raises(InputError, match="cannot start a topic"):
            checked_prefix(prefix)
