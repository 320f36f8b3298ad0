import sqlite3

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


def test_at_its_limit_it_sheds_the_sent_then_masks_then_the_oldest(tmp_path):
    outbox = Outbox(tmp_path, limit_mb=0.004)
    outbox.put("a", [item(0), item(0, Kind.mask), item(1), item(2)])
    outbox.settle("a", sent=keys([item(2)]), again=[], stored=[])
    counts = []
    for number in (3, 4, 5):
        outbox.put("a", [item(number)])
        counts.append(list(outbox.shed().values()))
    assert counts == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert [each.id for each in Outbox(tmp_path).unsent("a", 9)] == ["1", "3", "4", "5"]


def test_a_receipt_from_one_broker_deletes_nothing_of_anothers(tmp_path):
    outbox = Outbox(tmp_path)
    outbox.put("a", [item(0)])
    outbox.settle("b", [], [], stored=keys([item(0)]))
    assert outbox.backlog("a").unsent == 1 and outbox.unsent("b", 9) == []


def test_other_databases_and_newer_formats_are_left_alone(tmp_path):
    Outbox(tmp_path / "new").backlogs()
    sqlite3.connect(tmp_path / "new/outbox.db").execute("PRAGMA user_version = 2")
    sqlite3.connect(tmp_path / "outbox.db").execute("CREATE TABLE mine (a)")
    with pytest.raises(InputError, match="needs a newer kanedge"):
        Outbox(tmp_path / "new").backlogs()
    with pytest.raises(InputError, match="not a kanedge outbox"):
        Outbox(tmp_path).backlogs()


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
    for _ in range(4):
        link.step("c")
    assert len(link.survey) == len(steps) and link.outbox.backlogs() == []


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
