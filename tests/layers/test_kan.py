import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from kanedge.layers import CoarseToFineKAN, Fusion, SplineKAN
from kanedge.layers.bspline import closed_form_basis, recursive_basis, uniform_knots
from kanedge.layers.kan import with_recursion


def scipy_basis(x, knots, order):
    elements = (knots[i : i + order + 2] for i in range(len(knots) - order - 1))
    return np.nan_to_num([BSpline.basis_element(t, extrapolate=False)(x) for t in elements]).T


@given(st.integers(1, 40), st.integers(1, 5), st.floats(-5, 5), st.floats(0.5, 10))
def test_closed_form_matches_scipy_inside_and_outside_the_grid(grid, order, low, width):
    knots = low + width * torch.arange(-order, grid + order + 1).double() / grid
    x = torch.linspace(knots[0] - 1, knots[-1] + 1, 301, dtype=torch.float64)
    ours = closed_form_basis(x[:, None], knots[None], order)[..., 0]
    np.testing.assert_allclose(ours, scipy_basis(x.numpy(), knots.numpy(), order), atol=1e-9)


@given(st.lists(st.floats(0.05, 1), min_size=8, max_size=20), st.integers(1, 3))
def test_recursion_matches_scipy_on_uneven_knots(steps, order):
    knots = torch.tensor(steps, dtype=torch.float64).cumsum(0)
    x = torch.linspace(-1, knots[-1] + 1, 200, dtype=torch.float64)
    ours = recursive_basis(x[:, None], knots[None], order)[..., 0]
    np.testing.assert_allclose(ours, scipy_basis(x.numpy(), knots.numpy(), order), atol=1e-9)


def test_layer_is_a_sum_of_scipy_splines_and_silu():
    layer, x = SplineKAN(3, 2, grid_size=7), 1.5 * torch.randn(40, 3)
    weight, expected = layer.weight.detach().numpy(), 0
    for i, column in enumerate(x.numpy().T):
        functions = np.c_[column / (1 + np.exp(-column)), scipy_basis(column, layer.knots[i], 3)]
        expected += functions @ weight[:, :, i].T
    np.testing.assert_allclose(layer(x).detach(), expected, atol=1e-5)


@given(st.integers(1, 12), st.integers(1, 4), st.sampled_from([(30,), (2, 9), (3, 80, 60)]))
def test_training_path_has_the_recursions_values_and_gradients(grid, order, shape):
    torch.manual_seed(grid)
    fast = SplineKAN(5, 3, grid, order, span=(-grid / 4, grid / 4)).double()
    x = 3 * torch.randn(shape[0], 5, *shape[1:], dtype=torch.float64, requires_grad=True)
    found = []
    for layer in (fast, with_recursion(fast)):
        y = layer(x)
        found.append((y, *torch.autograd.grad(y.sin().sum(), (x, layer.weight))))
    torch.testing.assert_close(*found)


def test_nan_in_gives_nan_out_and_no_crash():
    y = SplineKAN(2, 1)(torch.tensor([[0.0, torch.nan], [0.0, 1e30]]))
    assert y[0].isnan() and not y[1].isnan()


def test_refining_to_a_multiple_keeps_the_curves():
    layer, x = SplineKAN(4, 3, 5), torch.rand(100, 4) * 2 - 1
    layer.weight.data.normal_()
    before = layer(x)
    layer.refine(20)
    assert layer.weight.shape == (3, 24, 4)
    torch.testing.assert_close(layer(x), before, atol=1e-4, rtol=0)


def test_refining_on_a_constant_feature_gives_no_nan():
    layer, x = SplineKAN(2, 2), torch.stack([torch.full((50,), 0.3), torch.rand(50)], 1)
    before = layer(x)
    layer.refine(30, seen=x)
    assert layer.knots[1, 3] == pytest.approx(x[:, 1].min())
    torch.testing.assert_close(layer(x), before, atol=1e-3, rtol=0)


def test_loading_uneven_knots_leaves_the_closed_form():
    layer, x = SplineKAN(1, 1), torch.linspace(-1, 1, 9)[:, None]
    knots = uniform_knots(5, 3, (-1, 1)).sinh()
    layer.load_state_dict({"knots": knots[None], "weight": torch.arange(9.0).view(1, 9, 1)})
    expected = scipy_basis(x[:, 0].numpy(), knots.numpy(), 3) @ np.arange(1, 9)
    np.testing.assert_allclose(layer(x).detach()[:, 0], expected, atol=1e-5)


def test_grid_switch_judges_each_image_alone():
    layer = CoarseToFineKAN(4, 4)
    layer.weight.data.normal_()
    batch = torch.randn(2, 4, 8, 8) * torch.tensor([0.2, 1]).view(2, 1, 1, 1)
    assert layer.is_coarse(batch).tolist() == [True, False]
    together, fine = layer(batch), SplineKAN.forward(layer, batch)
    torch.testing.assert_close(together, torch.cat([layer(image[None]) for image in batch]))
    assert torch.equal(together[1], fine[1]) and not torch.allclose(together[0], fine[0], atol=0.01)


def test_fusion_starts_at_the_papers_ratio():
    assert Fusion()(torch.ones(1), torch.zeros(1)).item() == pytest.approx(0.3)
