import threading
import time
from contextlib import closing

import numpy as np
import pytest

from kanedge.cart.live import session as sessions
from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import RawFrame
from kanedge.cart.live.session import Session
from kanedge.cart.patients import Patient
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.tools.demo.scanner import SyntheticScanner
from tests.waiting import until


class Bench:
    """A session whose frames come when the test says, on a clock ahead of the real one."""

    def __init__(self, cart, scanner):
        self.published, self.scanner, self.clock = [], scanner, time.monotonic() + 1000
        self.session = Session(cart, self.published.append)
        self.close = self.session.close

    @property
    def now(self):
        return self.session.watch(-1, 0)

    def show(self, screen, later=1 / 30):
        self.clock += later
        rgb = self.scanner.screen(screen) if isinstance(screen, int) else screen
        self.session.offer(RawFrame(rgb, arrived=self.clock))
        self.session.advance()
        return self.now.view

    def outlined(self, index=0):
        self.session.prompt(self.show(index).id, self.scanner.box(index))
        return self.show(index + 1)


@pytest.fixture
def bench(cart, scanner):
    with closing(Bench(cart, scanner)) as bench:
        yield bench


def overlap(view, truth):
    mask = view.examination.mask
    return 2 * np.sum(mask & truth) / (mask.sum() + truth.sum())


def test_a_box_is_taken_on_the_frame_that_was_shown_and_then_follows(bench, scanner):
    seen = bench.show(0)
    assert seen.examination is None and np.array_equal(seen.rgb, scanner.scan(0))
    bench.show(6)
    bench.session.prompt(seen.id, scanner.box(0))
    for index in range(7, 40, 4):
        view = bench.show(index)
        assert view.examination.origin == "followed" and overlap(view, scanner.lesion(index)) > 0.9


def test_the_outline_goes_with_the_lesion(bench, scanner):
    bench.outlined()
    elsewhere = scanner.screen(0)
    part(elsewhere, scanner.area)[:] = np.tile(scanner.scan(0)[:, :170], (1, 4, 1))
    assert bench.show(elsewhere).examination is None
    assert bench.show(2).examination.lesions  # It was hidden for only a moment.
    assert "lost" in bench.show(elsewhere, later=0.6).note
    assert bench.show(3).examination is None


def test_a_picture_that_stops_is_taken_away_with_its_outline(bench, monkeypatch):
    bench.outlined()
    with monkeypatch.context() as patch:
        patch.setattr(sessions, "STALE_S", -2000)
        until(lambda: bench.session.watch(bench.now.version, 0.05).view is None)
    assert bench.published[-1] is None and "stopped" in bench.now.absence
    assert bench.show(2).examination is None


def test_only_the_frozen_outline_that_was_shown_is_filed_and_only_once(bench, cart, scanner):
    session = bench.session
    session.freeze((view := bench.outlined()).id)
    with pytest.raises(InputError, match="choose the patient"):
        session.accept(view.id)
    session.choose(Patient.typed("Doe, Ann", "1"))
    with pytest.raises(InputError, match="freeze"):
        session.accept((view := bench.outlined()).id)
    bench.show(2)
    session.freeze(view.id)
    assert bench.show(3) is view and bench.published[-1].examination.origin == "followed"
    session.prompt(view.id, scanner.box(1), [(5, 5, False)])
    with pytest.raises(InputError, match="has changed"):
        session.accept(view.id)
    assert not cart.health()["results_waiting"]
    session.accept((corrected := bench.now.view).id)
    with pytest.raises(InputError, match="has changed"):
        session.accept(corrected.id)
    assert cart.health()["results_waiting"] == 4 and not bench.now.frozen
    assert bench.show(4).examination is None


def test_nothing_carries_over_to_the_next_patient(bench, scanner):
    session = bench.session
    session.choose(Patient.typed("Doe, Ann", "1"))
    bench.show(0)
    session.begin_calibration()
    session.calibrate([Line(ends=scanner.scale_line, mm=40)])
    session.freeze((view := bench.outlined()).id)
    assert view.examination.lesions[0].measures.unit == "mm"

    session.choose(Patient.typed("Roe, Bea", "2"))
    assert bench.now.view is None and bench.published[-1] is None
    for order in (session.accept, session.freeze):
        with pytest.raises(InputError, match="has changed"):
            order(view.id)
    assert bench.show(1) is None and "earlier patient" in bench.now.absence
    fresh = bench.show(12)
    assert fresh.examination is None and not fresh.regions and bench.now.scale_state == "none"


def test_a_forgotten_visit_ends_by_itself(bench, monkeypatch):
    bench.session.choose(Patient.typed("Doe, Ann", "1"))
    monkeypatch.setattr(sessions, "VISIT_IDLE_S", 0)
    until(lambda: bench.now.patient is None)


def test_with_no_operator_the_detector_proposes_until_it_declines_or_is_overruled(
    bench, detector, scanner
):
    detector.box = scanner.box(0)
    assert [bench.show(index).examination.origin for index in (0, 1)] == ["finder"] * 2
    detector.box = None
    assert bench.show(2, later=0.3).examination is None
    detector.box = scanner.box(3)
    bench.session.reject(bench.show(3, later=0.3).id)
    assert all(bench.show(index, later=0.3).examination is None for index in (4, 5, 6))
    bench.outlined(7)
    assert bench.show(9, later=0.3).examination.origin == "followed"


def test_an_unfamiliar_scan_gets_no_automatic_outline_and_a_drawn_one_is_marked(
    bench, detector, scanner
):
    tinted = scanner.screen(0)
    part(tinted, scanner.area)[..., 2] //= 4
    detector.box = scanner.box(0)
    view = bench.show(tinted)
    assert view.examination is None
    bench.session.prompt(view.id, scanner.box(0))
    assert "unfamiliar" in bench.show(tinted).examination.marks


def test_new_geometry_drops_the_box(bench):
    bench.outlined()
    view = bench.show(SyntheticScanner(area=(300, 100, 960, 660)).screen(1))
    assert view.examination is None and view.rgb.shape[1] == 660


def test_a_fault_in_one_frame_ends_nothing_and_logs_none_of_its_text(bench, cart, caplog):
    def broken(*_):
        raise ValueError(name)

    name, examine = "Doe^Ann", cart.examine
    bench.outlined()
    cart.examine = broken
    assert bench.show(2) is None and "ValueError" in caplog.text and name not in caplog.text
    cart.examine = examine
    assert bench.outlined(3).examination.lesions


@pytest.mark.parametrize("between", ["a menu after", "a menu before", "a dropout", "a visit"])
def test_an_earlier_patients_frozen_picture_is_never_taken_for_the_next(bench, scanner, between):
    session, ann, menu = bench.session, Patient.typed("Doe, Ann", "1"), scanner.screen(90)
    session.choose(ann)
    for _ in range(3):
        bench.show(0)
    if between == "a menu before":
        bench.show(menu)
    elif between == "a dropout":
        session.lose("unplugged")
    elif between == "a visit":
        session.choose(Patient.typed("Poe, Cat", "3"))
    session.choose(Patient.typed("Roe, Bea", "2"))
    assert bench.show(30) is not None
    measured = scanner.screen(0)
    measured[300:303, 500:700] = 255  # The scanner's own callipers.
    assert bench.show(measured) is None and "earlier patient" in bench.now.absence
    session.choose(ann)
    assert bench.show(0) is not None


def test_an_order_for_another_organ_gets_no_proposal_and_a_marked_outline(bench, detector, scanner):
    detector.box = scanner.box(0)
    bench.session.choose(Patient("Doe^Ann", "1", description="US THYROID"))
    assert bench.show(0).examination is None
    assert "other anatomy" in bench.outlined().examination.marks
    bench.session.choose(Patient("Roe^Bea", "2", description="US BREAST"))
    detector.box = scanner.box(30)
    assert "other anatomy" not in bench.show(30).examination.marks


def test_an_order_does_not_wait_behind_a_stream_that_never_lets_up(bench, cart, scanner):
    seen, examine, frames = bench.outlined(), cart.examine, []
    freezing = threading.Thread(target=bench.session.freeze, args=(seen.id,))

    def flooded(*arguments):
        frames.append(bench.now.frozen)
        if len(frames) == 1:
            freezing.start()
            time.sleep(0.3)
        if len(frames) < 5:
            bench.session.offer(RawFrame(scanner.screen(2), arrived=bench.clock))
        return examine(*arguments)

    cart.examine = flooded
    bench.session.offer(RawFrame(scanner.screen(2), arrived=bench.clock))
    until(lambda: len(frames) == 5)
    assert frames == [False, True, True, True, True]
