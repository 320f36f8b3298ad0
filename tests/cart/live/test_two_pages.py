"""Random actions on two pages: what is filed is what the accepting page showed, for whom it showed.

A page here is the last answer that it got, and looks again only when its turn says so. That makes
it stale far more often than a browser would be.
"""

import random
from collections import Counter

import cv2
import numpy as np
import pytest
import simplejpeg

from kanedge.cart.live.frames import Pose, RawFrame
from kanedge.cart.live.serving import LiveSettings, live_half
from tests.cart.carts import reported, take_queued
from tests.dcmtk import storescu
from tests.http_client import ask
from tests.scanner import drawn_scan, image, written
from tests.waiting import until

SIZE, NAMES = (208, 160), {"1": "Adams, Ann", "2": "Brown, Bea", "3": "Clark, Cat"}
SCANS = {id: drawn_scan(int(id), SIZE) for id in NAMES}
OUTCOMES = "filed", "refused", "answered", "edit"


def whose(grey):
    """The patient whose scan it is, at any gain."""
    return max(SCANS, key=lambda id: np.corrcoef(SCANS[id][0][..., 0].ravel(), grey.ravel())[0, 1])


def random_edit(rng, owner, facts):
    box = [side + rng.randint(-6, 6) for side in SCANS[owner][2]]
    point = [rng.randint(box[0], box[2]) % SIZE[0], rng.randint(box[1], box[3]) % SIZE[1]]
    points = {"box": box, "add": box, "include": point, "exclude": point, "undo": []}
    points["remove"] = rng.choice(facts.get("boxes") or [box])
    action = rng.choice(["box", *points])
    return {"action": action, "points": points[action]}


def assert_filed_as_shown(filed, patient, frames, order):
    """`frames` are what was found on each, in order."""
    assert {(one.PatientID, str(one.PatientName)) for one in filed} == {
        (patient["id"], patient["name"])
    }
    segs, reports = ([one for one in filed if one.Modality == kind] for kind in ("SEG", "SR"))
    for found, seg, report in zip(frames, segs, reports, strict=True):
        mask = seg.pixel_array.reshape(-1, *SIZE[::-1]).max(0)
        lines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        assert [line[:, 0].tolist() for line in lines] == found["outlines"]
        shown = [lesion["measures"]["longest"] for lesion in found["lesions"]]
        assert [mm for mm, _ in reported(report, "long axis")] == pytest.approx(shown, abs=1e-3)
        assert report.VerifyingObserverSequence[0].VerifyingObserverName == order["operator"]
        assert (seg.get("ImageLaterality") or "") == order["side"]


class Page:
    def __init__(self, cart, url, rng, name):
        self.cart, self.url, self.rng, self.name = cart, url, rng, name
        self.facts = self.grey = self.image = None

    def take(self, answer):
        self.facts, jpeg = answer.packet
        self.grey = simplejpeg.decode_jpeg(jpeg)[..., 0] if jpeg else None

    def post(self, path, **order):
        answer = ask(self.url, f"POST /api/{path}", order)
        assert answer.status in (200, 422), answer.body
        return answer.status == 200

    def accept(self, path, patient, frames, **order):
        """What was filed, having checked it."""
        order |= {"operator": f"{self.name}^Op", "side": self.rng.choice(["", "L", "R"])}
        accepted, filed = self.post(path, **order), take_queued(self.cart)
        assert accepted == bool(filed)
        if filed:
            assert_filed_as_shown(filed, patient, frames, order)
        return filed


class LivePage(Page):
    def look(self):
        self.take(ask(self.url, "GET /api/live"))

    def choose(self, id):
        name = NAMES[id] + self.rng.choice(["", "", "e"])
        assert ask(self.url, "PUT /api/patient", {"name": name, "id": id}).status == 200

    def act(self):
        facts, rng = self.facts, self.rng
        view, patient = facts["view"], facts["patient"]
        if not view:
            return "waited"
        if not facts["confirmed"]:  # The operator reads the banner, and answers truly.
            right = not patient or whose(self.grey) == patient["id"]
            return self.post("live/confirm" if right else "live/resume", view=view) and "answered"
        action = rng.choices(["edit", "freeze", "accept", "resume", "reject"], [8, 5, 8, 1, 1])[0]
        if action == "edit":
            edit = random_edit(rng, whose(self.grey), facts)
            return self.post("live/edit", view=view, **edit) and action
        if action != "accept":
            return self.post(f"live/{action}", view=view) and action
        if filed := self.accept("live/accept", patient, [facts["found"]], view=view):
            (still,) = (one.pixel_array for one in filed if one.Modality == "US")
            assert np.abs(still - self.grey.astype(int)).mean() < 4
            assert whose(still) == patient["id"]
        return "filed" if filed else "refused"


def test_live_frames(cart):
    rng, done, on_couch = random.Random(0), Counter(), "1"
    pose = Pose((1, *SIZE[::-1]), np.eye(4), "lps", 0)
    with live_half(cart, LiveSettings(page_port=0, propose=False)) as live:
        pages = [LivePage(cart, live.url, rng, name) for name in "AB"]

        def scan(id):
            gained = (SCANS[id][0] * rng.uniform(0.8, 1.2)).clip(0, 255).astype(np.uint8)
            live.session.offer(RawFrame(gained, pose=pose, still=True))
            live.session.advance()

        pages[0].choose(on_screen := on_couch)
        for step in range(5000):  # The cart's own timing steers the walk a little.
            if covered := step >= 700 and min(done[what] for what in OUTCOMES) >= 8:
                break
            page, turn = rng.choice(pages), rng.random()
            if turn < 0.03:  # The scanner still shows the patient before.
                on_couch = rng.choice(list(NAMES))
                if rng.random() < 0.3:
                    ask(live.url, "DELETE /api/patient")
                page.choose(on_couch)
            elif turn < 0.25:
                on_screen = on_couch if rng.random() < 0.5 else on_screen
                scan(on_screen)
            else:
                if not page.facts or rng.random() < 0.7:
                    page.look()
                done[page.act()] += 1
    assert covered, done


class ReviewPage(Page):
    def look(self):
        listed = ask(self.url, "GET /api/cart").json["inbox"]
        self.image = self.rng.choice(listed[:2])
        frame = self.rng.randrange(self.image["frames"])
        self.take(ask(self.url, f"GET /api/inbox/{self.image['id']}?frame={frame}"))

    def act(self):
        facts, patient, path = self.facts, self.image["patient"], f"inbox/{self.image['id']}"
        assert whose(self.grey) == patient["id"]
        if self.rng.random() < 0.7:
            edit = random_edit(self.rng, patient["id"], facts)
            return self.post(f"{path}/edit", frame=facts["frame"], **edit) and "edit"
        frames = [one["found"] for one in facts["outlined"]]
        filed = self.accept(f"{path}/accept", patient, frames, revision=facts["revision"])
        return f"filed {len(frames)}" if filed else "refused"


def test_received_images(cart):
    rng, done, files = random.Random(0), Counter(), []
    for number in range(14):
        id, frames = rng.choice(list(NAMES)), rng.choice([1, 2, 2])
        pixels = np.stack([SCANS[id][0][..., 0]] * frames).squeeze()
        files.append(written(image(pixels, PatientID=id, PatientName=NAMES[id]), str(number)))
    assert storescu(cart.dicom_port, *files) == [0] * len(files)
    until(lambda: all(one.revision for one in cart.inbox.images()))
    with live_half(cart, LiveSettings(page_port=0)) as live:
        pages = [ReviewPage(cart, live.url, rng, name) for name in "AB"]
        while cart.inbox.images():
            page = rng.choice(pages)
            if not page.facts or rng.random() < 0.7:
                page.look()
            done[page.act()] += 1
    assert done["filed 1"] + done["filed 2"] == len(files) and done["filed 2"] and done["refused"]
