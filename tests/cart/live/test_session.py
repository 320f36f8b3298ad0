import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from kanedge.cart.live import session as sessions
from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import RawFrame
from kanedge.cart.live.session import LiveSession
from kanedge.cart.patients import Patient
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.tasks.images.resize import as_grey
from kanedge.tools.demo import cart as demo
from kanedge.tools.demo.scanner import SyntheticScanner
from kanedge.web.prompts import Edit
from tests.cart.carts import boxed
from tests.samples import leaf_photo
from tests.waiting import until


class Bench:
    """A session whose frames come when the test says, on a clock ahead of the real one."""

    def __init__(self, cart, scanner):
        self.published, self.scanner, self.clock = [], scanner, time.monotonic() + 1000
        self.session = LiveSession(cart, self.published.append)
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

    def confirmed(self, index):
        self.session.confirm(self.show(index).id)
        return self.show(index)

    def outlined(self, index=0):
        self.session.edit(self.show(index).id, boxed(self.scanner.box(index)))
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
    bench.session.edit(seen.id, boxed(scanner.box(0)))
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
        session.accept(view.id, "Sam")
    session.choose(Patient.typed("Doe, Ann", "1"))
    session.resume()
    with pytest.raises(InputError, match="freeze"):
        session.accept((view := bench.outlined()).id, "Sam")
    bench.show(2)
    session.freeze(view.id)
    assert bench.show(3) is view and bench.published[-1].examination.origin == "followed"
    session.edit(view.id, Edit(action="exclude", points=(5, 5)))
    with pytest.raises(InputError, match="has changed"):
        session.accept(view.id, "Sam")
    assert not cart.health()["results_waiting"]
    session.accept((corrected := bench.now.view).id, "Sam")
    with pytest.raises(InputError, match="already filed"):
        session.accept(corrected.id, "Sam")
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
    fresh = bench.confirmed(12)
    for order in (lambda id: session.accept(id, "Sam"), session.freeze):
        with pytest.raises(InputError, match="has changed"):
            order(view.id)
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
    screen = scanner.screen(0)
    scan = part(screen, scanner.area)
    scan[:] = as_grey(cv2.resize(leaf_photo()[0], scan.shape[1::-1]))
    detector.box = scanner.box(0)
    view = bench.show(screen)
    assert view.examination is None
    bench.session.edit(view.id, boxed(scanner.box(0)))
    assert "unfamiliar" in bench.show(screen).examination.marks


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


ANN, BEA = Patient.typed("Doe, Ann", "1", "1970-01-02"), Patient.typed("Roe, Bea", "2")


@pytest.mark.parametrize("between", ["nothing", "the visit ends", "a restart"])
def test_after_a_change_of_patient_nothing_is_measured_until_the_screen_is_confirmed(
    bench, cart, detector, scanner, between
):
    bench.session.choose(ANN)
    detector.box = scanner.box(0)
    assert bench.show(0).examination
    if between == "the visit ends":
        bench.session.choose(None)
    elif between == "a restart":
        bench.close()
        bench.session = LiveSession(cart, bench.published.append)
    bench.session.choose(BEA)
    published, brighter = len(bench.published), (scanner.screen(0) * 1.1).clip(0, 255).astype("u1")
    for screen in (brighter, scanner.screen(30), np.zeros_like(brighter)):
        view = bench.show(screen)
        assert np.array_equal(view.rgb, screen) and not (view.examination or bench.now.confirmed)
        for order in (
            lambda id: bench.session.edit(id, boxed(scanner.box(0))),
            lambda id: bench.session.accept(id, "Sam"),
            lambda _: bench.session.prompt_from_link(lambda _: scanner.box(0)),
            bench.session.freeze,
        ):
            with pytest.raises(InputError, match="Confirm"):
                order(view.id)
    assert len(bench.published) == published
    bench.session.choose(Patient.typed("Poe, Cat", "3"))
    with pytest.raises(InputError, match="has changed"):
        bench.session.confirm(view.id)  # That page was asked about Bea.
    assert bench.confirmed(0).examination and bench.now.confirmed
    bench.session.close()


@pytest.mark.parametrize(
    ("typed", "edited", "kept"),
    [
        (("Doe, Anne", "1"), True, True),
        (("Doe, Anne", "1"), False, False),
        (("Doe, Ann", "7"), True, True),
        (("Doe, Ann", "7"), False, False),
        (("Doe, Ann", "1", "1970-02-01"), True, True),
        (("Doe, Ann", "1", "1970-02-01"), False, False),
        (("Doe, Ann", "7", "1970-02-01"), True, False),
        (("Roe, Bea", "1"), True, False),
        (("Doe, Anne", "7"), True, False),
    ],
)
def test_the_first_patient_and_a_corrected_typo_keep_the_frozen_work(bench, typed, edited, kept):
    bench.session.freeze((view := bench.outlined()).id)
    bench.session.choose(ANN)
    named = bench.now.view
    assert bench.now.confirmed and named.examination is view.examination
    bench.session.choose(Patient.typed(*typed), ANN.study_uid if edited else "")
    assert bench.now.confirmed is bench.now.frozen is kept
    for stale in (view, named):
        with pytest.raises(InputError):
            bench.session.accept(stale.id, "Sam")


def test_work_frozen_between_visits_is_confirmed_by_its_own_screen(bench, scanner):
    bench.session.choose(ANN)
    bench.session.choose(None)
    bench.confirmed(0)
    bench.session.freeze((view := bench.outlined()).id)
    bench.session.choose(Patient("Roe^Bea", "2", description="US THYROID"))
    grey = cv2.cvtColor(scanner.screen(1), cv2.COLOR_RGB2GRAY)
    assert np.array_equal(bench.show(30).rgb, np.dstack([grey] * 3)) and not bench.now.confirmed
    bench.session.confirm(bench.now.view.id)
    assert bench.now.view.rgb is view.rgb and "other anatomy" in bench.now.view.examination.marks


def test_a_frozen_frame_keeps_the_scale_that_it_was_measured_with(bench, scanner):
    bench.show(0)
    bench.session.begin_calibration()
    bench.session.calibrate([Line(ends=scanner.scale_line, mm=40)])
    bench.session.freeze(bench.outlined().id)
    view = bench.show(SyntheticScanner(depth_mm=50).screen(2))
    assert (view.examination.lesions[0].measures.unit, bench.now.scale_state) == (
        "mm",
        "calibrated",
    )
    bench.session.resume()
    assert bench.now.scale_state == "lapsed"


def test_an_order_for_another_organ_gets_no_proposal_and_a_marked_outline(bench, detector, scanner):
    detector.box = scanner.box(0)
    bench.session.choose(Patient("Doe^Ann", "1", description="US THYROID"))
    assert bench.show(0).examination is None
    assert "other anatomy" in bench.outlined().examination.marks
    bench.session.choose(Patient("Roe^Bea", "2", description="US BREAST"))
    detector.box = scanner.box(30)
    assert "other anatomy" not in bench.confirmed(30).examination.marks


def test_an_order_does_not_wait_behind_a_stream_that_never_lets_up(bench, cart, scanner):
    seen, examine, frames = bench.outlined(), cart.examine, []
    freezing = threading.Thread(target=bench.session.freeze, args=(seen.id,))

    def flooded(*arguments):
        frames.append(bench.now.frozen)
        if len(frames) == 1:
            freezing.start()
            until(lambda: not bench.session._turn.acquire(False) or bench.session._turn.release())
        if len(frames) < 5:
            bench.session.offer(RawFrame(scanner.screen(2), arrived=bench.clock))
        return examine(*arguments)

    cart.examine = flooded
    bench.session.offer(RawFrame(scanner.screen(2), arrived=bench.clock))
    until(lambda: len(frames) == 5)
    assert frames == [False, True, True, True, True]


def test_the_demos_operator_begins_again_when_the_video_is_held_up(bench, scanner, monkeypatch):
    def with_a_stall(what, check):
        for index in range(20):
            if index == 2:
                bench.session.lose("the picture has stopped")
            bench.show(index)
            if found := check():
                assert index > 2
                return found
        raise AssertionError(what)

    monkeypatch.setattr(demo, "_awaited", with_a_stall)
    assert demo._operate(bench.session, scanner, ANN).unit == "mm" and bench.now.filed == 1
