"""Autoencoders for signals: dense or convolutional, plain or KAN, and each also variational.

They take (N, 4, 1, L) and give (N, padded L + latent, 1, 1), as `tasks.signals.spec` describes.
"""

import torch
from torch import Tensor, nn

from kanedge.layers import Channels, ReLU, Reshape, Shuffle, SplineKAN
from kanedge.tasks.signals.spec import BLOCK, SHORTEST, padded

_GRID, _SPAN = 5, (-3.0, 3.0)


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, pad: int = 0) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, pad))


def _mixer(inputs: int, outputs: int, kan: bool, norm: bool = True) -> nn.Sequential:
    """A KAN layer, or a two-layer perceptron with as many parameters."""
    if kan:
        first = nn.BatchNorm2d(inputs) if norm else nn.Identity()
        return nn.Sequential(first, SplineKAN(inputs, outputs, _GRID, span=_SPAN))
    hidden = round((_GRID + 4) * inputs * outputs / (inputs + outputs + 3))
    return nn.Sequential(
        _conv(inputs, hidden), nn.BatchNorm2d(hidden), ReLU(), _conv(hidden, outputs)
    )


def _dense(length: int, width: int, latent: int, kan: bool) -> tuple[nn.Module, int, nn.Module]:
    wide = 3 * width // 2
    encoder = nn.Sequential(_conv(2, wide, length), _mixer(wide, width, kan))
    decoder = nn.Sequential(
        _mixer(latent, width, kan), _mixer(width, wide, kan), _conv(wide, padded(length))
    )
    return nn.Sequential(encoder, _mixer(width, width, kan)), width, decoder


def _convolutional(
    length: int, width: int, latent: int, kan: bool
) -> tuple[nn.Module, int, nn.Module]:
    """A convolution gathers the taps, and the mixer after it puts a function on each."""
    places = padded(length) // BLOCK
    encoder = nn.Sequential(
        _conv(2, width, 9, 4, 4),
        _mixer(width, width, kan),
        _conv(width, width, 5, 2, 2),
        _mixer(width, width // 2, kan),
        _conv(width // 2, 2 * width, places),
    )
    decoder = nn.Sequential(
        _mixer(latent, width, kan),
        _conv(width, width * places),
        nn.BatchNorm2d(width * places),  # Here it folds into the convolution.
        Reshape(width, 1, places),
        _mixer(width, width, kan, norm=False),
        _conv(width, BLOCK, 5, pad=2),
        Shuffle(1, BLOCK),
        Reshape(padded(length), 1, 1),
    )
    return encoder, 2 * width, decoder


class Autoencoder(nn.Module):
    """In training it gives the padded windows as rows, and each one's divergence from the prior."""

    stride = 1

    def __init__(
        self,
        length: int,
        width: int = 16,
        latent: int = 6,
        convolutional: bool = True,
        kan: bool = True,
        variational: bool = False,
    ) -> None:
        if not 1 <= latent <= SHORTEST or width < 4:
            raise ValueError(f"the latent must be from 1 to {SHORTEST}, and the width at least 4")
        super().__init__()
        make = _convolutional if convolutional else _dense
        self.signal, self.nudges = Channels(0, 2), Channels(2, 3)
        self.encoder, features, self.decoder = make(length, width, latent, kan)
        self.mean = _mixer(features, latent, kan)
        self.log_variance = _conv(features, latent) if variational else None
        # A nudge has 8 bits, so the latent must stay near unit size. A prior sees to that itself.
        self.norm = nn.Identity() if variational else nn.BatchNorm2d(latent, affine=False)
        self.nudge = nn.Conv2d(1, latent, (1, latent), (1, length), bias=False)
        self.nudge.weight = nn.Parameter(torch.eye(latent)[:, None, None], requires_grad=False)

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.encoder(self.signal(x))
        latent = self.norm(self.mean(features))
        if not self.training:
            latent = latent + self.nudge(self.nudges(x))
            return torch.cat([self.decoder(latent), latent], 1)
        divergence = latent.new_zeros(len(latent))
        if self.log_variance is not None:
            log_variance = (self.log_variance(features) - 4).clamp(-12, 4)
            divergence = (latent**2 + log_variance.exp() - log_variance - 1).sum((1, 2, 3)) / 2
            latent = latent + torch.randn_like(latent) * (log_variance / 2).exp()
        return self.decoder(latent).flatten(1), divergence
