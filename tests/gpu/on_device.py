"""Parity on a real GPU. `make test-gpu` names this file, which a plain pytest run does not find."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kanedge import shipped
from kanedge.compiler.validation.data import synthetic_for
from kanedge.runtime.backends import GPU_NAMES, cuda
from kanedge.runtime.bundle import logit_gap, open_bundle
from tests.compiler.networks import on_onnxruntime


@pytest.fixture(scope="module", params=shipped.NAMES)
def bundle(request):
    return open_bundle(shipped.locate(request.param))


@pytest.fixture(scope="module", params=GPU_NAMES)
def engine(request, bundle):
    return bundle.start(request.param, 1)


def test_the_engine_gives_what_the_gate_saw(bundle, engine):
    gated = on_onnxruntime(bundle.read(bundle.manifest.graphs[engine.name]))
    for pixels in synthetic_for(bundle.manifest.spec).images:
        (logits, mask), (expected, expected_mask) = engine.segment(pixels), gated.segment(pixels)
        assert logit_gap(logits, expected) < 0.05 * logit_gap(expected, 0)
        assert np.mean(mask == expected_mask) > 0.995


def test_it_replays_a_cuda_graph_where_the_bindings_are_installed(engine):
    assert engine.session.replays == (cuda.graph_bindings() is not None)


def test_threads_get_their_own_frames_results(bundle, engine):
    frames = synthetic_for(bundle.manifest.spec).images
    alone = [engine.logits(pixels) for pixels in frames]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(engine.logits, frames * 20))
    assert all(np.allclose(a, b, atol=1e-3) for a, b in zip(together, alone * 20, strict=True))


def test_the_cached_engine_is_used_and_gives_the_same(bundle, engine, capfd):
    pixels, again = bundle.probe()[0], bundle.start(engine.name, 1)
    assert "Building" not in capfd.readouterr().err
    assert np.allclose(again.logits(pixels), engine.logits(pixels), atol=1e-3)
