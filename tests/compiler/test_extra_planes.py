"""Planes after the class logits, such as an out-of-distribution score, pass through unchanged."""

from pathlib import Path

import numpy as np
import pytest
from torch import nn

from kanedge.compiler.package import package
from kanedge.compiler.pipeline import compile
from kanedge.compiler.targets import targets_for
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.compiler.validation.validator import Validator
from kanedge.layers import conv_norm
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.bundle import logit_gap, open_bundle
from kanedge.tasks.images.gate import ImageGate
from tests.compiler.networks import IMAGES, SPEC


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("factor", [1, 3])
def test_an_extra_plane_keeps_its_values_and_takes_no_part_in_the_mask(monkeypatch, int8, factor):
    monkeypatch.setattr(type(SPEC), "dimensions", (4,))
    head = nn.Conv2d(16, 4 * factor**2, 1)
    # The classes share an offset, which the compiler takes off. The extra plane is the largest.
    head.bias.data.view(4, -1)[:3], head.bias.data.view(4, -1)[3] = 1, 2
    network = nn.Sequential(conv_norm(3, 16, stride=factor), head, nn.PixelShuffle(factor)).eval()
    spec = SPEC.updated(size=(48, 24), host=(), lesion=())
    model, limits, images = Checkpoint(network, spec), Limits(dice=9), [x[:24] for x in IMAGES]
    targets, main = targets_for("all", int8, False)
    data = CalibrationData(images, [ValidationSet("same", images)])
    graphs = list(compile(model, targets, data, limits))

    validator = Validator(model, None, limits)
    exact = validator.reference.logits(images[0])
    for compiled in graphs:
        logits, mask = compiled.load().segment(images[0])
        assert np.abs(logits[3] - exact[3]).max() < 0.1
        assert logit_gap(logits[:3], exact[:3]) < 0.1 * logit_gap(exact[:3], 0)
        assert mask is None or np.array_equal(mask, logits[:3].argmax(0))

    package(graphs, main, validator, "all", Path("bundle"))
    expected = open_bundle(Path("bundle")).probe()[1]
    assert expected.tolerance < 0.05 * logit_gap(expected.logits, 0)


@pytest.mark.parametrize(
    ("was", "now", "passes"), [(3, 1.1, True), (1.2, 0.9, True), (3, 0.9, False)]
)
def test_the_gate_refuses_a_changed_unfamiliar_mark_unless_it_was_a_near_tie(was, now, passes):
    def scoring(score):
        backend = Backend()
        backend.logits = lambda _: (
            np.float32([0, 1, 0, score])[:, None, None] * np.ones((8, 8), "f")
        )
        return backend

    spec, sets = SPEC.updated(unfamiliar_above=1.0), [ValidationSet("set", IMAGES[:2])]
    scores = ImageGate(spec, scoring(was), sets).evaluate(scoring(now))
    assert (tolerance_ratio(scores, Limits())[0] <= 1) == passes
