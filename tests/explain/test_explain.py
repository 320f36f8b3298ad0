import re
from pathlib import Path

import numpy as np
import pytest
import sympy
import torch

import kanedge
from kanedge.data.synthetic.scans import draw_scan
from kanedge.explain.ablation import splines_off
from kanedge.explain.curves import LayerCurves
from kanedge.explain.page import explain
from kanedge.explain.symbolic import fit_formula
from kanedge.layers import KANLayer, SplineKAN
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.tasks import predictor_for
from kanedge.tasks.images.dataset import open_scored
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.samples import Samples
from kanedge.tasks.images.spec import spec_for
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.tasks.volumes.spec import VolumeSpec
from tests.labels import texture
from tests.samples import leaf_photo, save, settled

X = np.linspace(-1.5, 2, 100)


def test_the_docs_example_recovers_its_formula():
    page = Path(kanedge.__file__).parents[1] / "docs/explain.md"
    scope = {}
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], scope)
    c, a, b, w = (sympy.Wild(name, properties=[lambda e: e.is_number]) for name in "cabw")
    x, y = sympy.symbols("x y")
    numbers = scope["found"].expression.match(c * sympy.exp(a * sympy.sin(w * x) + b * y**2))
    assert [float(numbers[n]) for n in (c, a, b, w)] == pytest.approx([1, 1, 1, np.pi], rel=0.03)
    assert scope["found"].r2 > 0.999


@pytest.mark.parametrize(
    ("y", "text"),
    [
        (3 * X - 1, "3.0*x - 1.0"),
        (2 * np.sin(2.5 * X + 1) + 4, "2.0*sin(2.5*x + 1.0) + 4.0"),
        (1 + 0.5 * np.exp(-1.2 * X), "1.0 + 0.5*exp(-1.2*x)"),
        (np.log(X + 2) + 1, "1.0*log(x + 2.0) + 1.0"),
        (0 * X + 2, "2.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_known_curve_gets_its_own_formula(y, text):
    assert str(fit_formula(X, y)) == text


def test_the_fit_is_that_of_the_printed_formula_and_is_poor_for_noise():
    y = np.random.default_rng(0).normal(size=100)
    formula = fit_formula(X, y)
    silu = {"silu": lambda u: u / (1 + np.exp(-u))}
    printed = sympy.lambdify("x", sympy.sympify(str(formula)), [silu, "numpy"])(X)
    assert formula.r2 == pytest.approx(1 - np.mean((y - printed) ** 2) / y.var(), abs=0.01)
    assert formula.r2 < 0.4


@torch.no_grad()
def test_importance_is_the_spread_of_a_curve_over_the_inputs_it_gets():
    layer, rows = SplineKAN(3, 2), torch.randn(500, 3) * torch.tensor([1, 0.3, 0])
    layer.weight[:, :, 2] *= 100
    curves = LayerCurves(layer, rows)
    alone = torch.stack(
        [layer(rows * (torch.arange(3) == i)).std(0, correction=0) for i in range(3)], 1
    )
    assert torch.allclose(curves.importance.float(), alone, atol=1e-4)
    ranked = curves.strongest(6)
    assert [c.importance for c in ranked] == pytest.approx(
        sorted(alone[:, :2].flatten().tolist())[::-1], abs=1e-4
    )


@torch.no_grad()
def test_straight_splines_survive_being_made_straight_and_weights_come_back():
    layer, x = SplineKAN(2, 3), torch.rand(4, 2, 5, 5) * 2 - 1
    layer.weight[:, 1:] = torch.arange(8.0)[:, None] * torch.randn(3, 1, 2) + 1
    whole, curves = layer(x), LayerCurves(layer, x.movedim(1, -1).flatten(0, 2))
    with splines_off(layer, curves.spline_lines):
        assert torch.allclose(layer(x), whole, atol=1e-3)
    with splines_off(layer):
        assert not torch.allclose(layer(x), whole, atol=1)
    assert torch.equal(layer(x), whole) and curves.spline_pct(beyond_lines=True) < 1e-4


def test_the_splines_worth_is_what_eval_gives_without_them(trained, drawn):
    checkpoint, dataset = load_checkpoint(trained), open_scored(drawn)
    found = explain(checkpoint, Samples(checkpoint.spec, dataset=dataset), 1).ablation
    model = predictor_for(checkpoint.spec, TorchBackend(checkpoint.network, checkpoint.spec))
    for change in ("as trained", "all splines off"):
        scores = evaluate(model, dataset, dataset.examples).classes
        assert found.dice[change] == {name: scores[name].dice for name in ("leaf", "lesion")}
        for layer in checkpoint.network.modules():
            if isinstance(layer, KANLayer):
                layer.weight.data[:, 1:] = 0
    assert found.labelled and found.dice["as trained"] != found.dice["all splines off"]


def test_the_page_says_what_it_rests_on(cli, trained):
    photo = save(Path("a.jpg"), leaf_photo()[0])
    assert cli("explain", "leaf", photo, "--curves", 2, "--out", "x.html").status == 0
    page = Path("x.html").read_text()
    assert page.count("R² ") == 8 and "agreement, not accuracy" in page and "synthetic" not in page
    assert "<script" not in page and "http:" not in page and not re.search(r"\bnan\b", page)
    assert cli("explain", trained, "--curves", 1, "--out", "x.html").status == 0
    assert "synthetic images" in Path("x.html").read_text()
    assert (
        "takes no box" in cli("explain", "leaf", photo, "--box", "1,1,9,9", "--out", "x.html").err
    )


def test_a_prompted_model_shows_each_channel(cli):
    spec = PromptedSpec(**registry.find("bayes-sam").settings)
    network = registry.build("bayes-sam", spec, {}).eval()
    save_checkpoint(Checkpoint(network, spec, "bayes-sam"), Path("sam.safetensors"))
    scan = save(Path("scan.png"), draw_scan((200, 160), np.random.default_rng(0))[0])
    arguments = ("explain", "sam.safetensors", scan, "--out", "x.html", "--box")
    assert cli(*arguments, "40,30,150,120").status == 0
    shares = [float(s) for s in re.findall(r"channel \d+: ([\d.]+)%", Path("x.html").read_text())]
    assert len(shares) == len(network.head.sigma) and shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=1)
    assert "four numbers" in cli(*arguments, "40,30,x").err


def test_bernstein_layers_are_drawn_and_a_broken_photo_is_left_out(cli):
    spec = spec_for(("background", "lesion"), size=(32, 32))
    options = {"conv_widths": (8, 8, 8), "kan_widths": (8, 8)}
    network = settled(registry.build("ukabs", spec, options), torch.randn(4, 3, 32, 32))
    save_checkpoint(Checkpoint(network, spec, "ukabs", options), Path("k.safetensors"))
    for seed in range(3):
        save(Path(f"photos/{seed}.png"), texture(seed))
    Path("photos/broken.png").touch()
    outcome = cli("explain", "k.safetensors", "photos", "--curves", 1, "--out", "x.html")
    page = Path("x.html").read_text()
    assert outcome.status == 1 and outcome.err.count("broken.png") == 1
    assert page.count("(Bernstein)") == 4 and page.count("R² ") == 8 and "nospline" not in page


@pytest.mark.parametrize("command", ["explain {} --out x.html", "adapt {} . --out a.safetensors"])
def test_a_model_of_volumes_is_refused(cli, command):
    spec = VolumeSpec(classes=("background", "organ"), size=(32, 32, 32), modalities=("ct",))
    network = registry.build("ukan-3d", spec, {})
    save_checkpoint(Checkpoint(network, spec, "ukan-3d"), Path("v.safetensors"))
    outcome = cli(*command.format("v.safetensors").split())
    assert outcome.status == 2 and "takes volumes" in outcome.err
