import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BPoly
from torch import nn

from kanedge.layers import BernsteinKAN, Shuffle, SqueezeExcite


@given(st.integers(1, 7))
def test_the_bernstein_basis_matches_scipy_and_holds_its_ends_beyond_the_range(order):
    layer, x = BernsteinKAN(1, 1, order).eval(), torch.linspace(-4, 4, 33)
    theirs = BPoly(np.eye(order + 1)[:, None], [-3, 3])(x.clamp(-3, 3))
    np.testing.assert_allclose(layer.basis(x[:, None])[:, 1:, 0], theirs, atol=1e-5)


def test_training_moves_the_bernstein_range_to_the_data_and_inference_leaves_it():
    layer = BernsteinKAN(2, 2)
    for _ in range(100):
        layer(torch.tensor([[10.0, 12], [11, 20]]))
    layer.eval()(torch.randn(4, 2))
    np.testing.assert_allclose(layer.span, [10, 20], atol=1e-2)


def test_a_constant_input_gives_the_bernstein_layer_no_nan():
    x = torch.full((4, 2), 3.0, requires_grad=True)
    (y := BernsteinKAN(2, 2)(x)).sum().backward()
    assert y.isfinite().all() and x.grad.isfinite().all()


def test_squeeze_and_excitation_matches_monai():
    from monai.networks.blocks import ChannelSELayer

    ours, theirs, x = SqueezeExcite(64), ChannelSELayer(3, 64, 8), torch.randn(2, 64, 3, 4, 5)
    theirs.fc[0], theirs.fc[2] = ours.squeeze, ours.excite
    torch.testing.assert_close(ours(x), theirs(x))


def test_a_convolution_and_a_shuffle_are_a_transposed_convolution():
    theirs, x = (
        nn.ConvTranspose3d(5, 3, (2, 1, 3), (2, 1, 3), bias=False),
        torch.randn(2, 5, 2, 3, 4),
    )
    ours = nn.functional.conv3d(x, theirs.weight.flatten(1).T[..., None, None, None])
    torch.testing.assert_close(Shuffle(2, 1, 3)(ours), theirs(x))
