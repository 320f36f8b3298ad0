"""KAN layers as different people write them. None knows of kanedge."""

import torch
from torch import nn
from torch.nn import functional as F


def weights(*shape):
    return nn.Parameter(torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5)


def splines(x, knots, order=3):
    x = x.unsqueeze(-1)
    found = ((x >= knots[:-1]) & (x < knots[1:])).to(x.dtype)
    for k in range(1, order + 1):
        up = (x - knots[: -k - 1]) / (knots[k:-1] - knots[: -k - 1])
        down = (knots[k + 1 :] - x) / (knots[k + 1 :] - knots[1:-k])
        found = up * found[..., :-1] + down * found[..., 1:]
    return found


class Spline(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.base, self.weight, self.knots = (
            nn.Linear(a, b),
            weights(b, a, 8),
            torch.linspace(-4, 4, 12),
        )

    def forward(self, x):
        assert x.dim() == 2 and x.size(1) == self.base.in_features
        curves = splines(x, self.knots).contiguous().view(x.size(0), -1)
        return self.base(F.silu(x)) + F.linear(curves, 3 * self.weight.flatten(1))


class Radial(nn.Module):
    """Its curves lie behind a normalisation, and its base does not."""

    def __init__(self, a, b):
        super().__init__()
        self.norm, self.base, self.mix = nn.LayerNorm(a), nn.Linear(a, b), nn.Linear(5 * a, b)

    def forward(self, x):
        bumps = torch.exp(-((self.norm(x)[..., None] - torch.linspace(-2, 2, 5)) ** 2))
        return self.mix(bumps.flatten(-2)) + self.base(F.gelu(x))


class Chebyshev(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.weight = weights(a, b, 4)

    def forward(self, x):
        angles = x.tanh().view(len(x), -1, 1).expand(-1, -1, 4).acos()
        angles *= torch.arange(4)
        return torch.einsum("nif,iof->no", angles.cos(), self.weight)


class Recurrence(Chebyshev):
    """It fills a tensor slice by slice."""

    def forward(self, x):
        x, terms = x.tanh(), torch.ones(*x.shape, 4)
        terms[:, :, 1] = x
        for n in (2, 3):
            terms[:, :, n] = 2 * x * terms[:, :, n - 1].clone() - terms[:, :, n - 2].clone()
        return torch.einsum("nif,iof->no", terms, self.weight)


class Fourier(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.weight = weights(2, b, a, 2)

    def forward(self, x):
        phase = x[:, None, :, None] * torch.tensor([0.5, 1])
        return 3 * (
            (phase.cos() * self.weight[0]).sum((-2, -1))
            + (phase.sin() * self.weight[1]).sum((2, 3))
        )


class Wavelet(nn.Module):
    """Each edge has a shift and a width of its own."""

    def __init__(self, a, b):
        super().__init__()
        self.shift, self.width, self.weight = (
            weights(b, a),
            nn.Parameter(1 + torch.rand(b, a)),
            weights(b, a),
        )

    def forward(self, x):
        z = (x.unsqueeze(1) - self.shift) / self.width
        return ((z**2 - 1) * torch.exp(-0.5 * z**2) * self.weight).sum(dim=2)


class Rational(nn.Module):
    def __init__(self, a, b):
        super().__init__()
        self.weight = weights(b, 3 * a)

    def forward(self, x):
        return torch.cat([x**n / (1 + x.abs() ** 3) for n in (1, 2, 3)], 1) @ self.weight.T


class Piecewise(nn.Module):
    """It looks its two nearest values up."""

    def __init__(self, a, b):
        super().__init__()
        self.values = weights(a, 5, b)

    def forward(self, x):
        place = (x / 2 + 2).clamp(0, 3.999)
        below, inputs = place.floor().long(), torch.arange(x.shape[1])
        share = (place - below).unsqueeze(-1)
        return (
            self.values[inputs, below] * (1 - share) + self.values[inputs, below + 1] * share
        ).sum(1)


class Normalised(Radial):
    """Its basis sums to one."""

    def forward(self, x):
        return self.mix((-((x[..., None] - torch.linspace(-2, 2, 5)) ** 2)).softmax(-1).flatten(1))


class OnTokens(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        n, c, h, w = x.shape
        y = self.layer(x.flatten(2).transpose(1, 2).reshape(-1, c))
        y = y[0] if isinstance(y, tuple) else y
        return y.view(n, h, w, -1).permute(0, 3, 1, 2).contiguous()


class OnPatches(nn.Module):
    """The padding's zeros go through the curves."""

    def __init__(self, a, b):
        super().__init__()
        self.layer = Spline(9 * a, b)

    def forward(self, x):
        patches = F.unfold(x, 3, padding=1).transpose(1, 2)
        y = self.layer(patches.reshape(-1, patches.shape[2]))
        return y.view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)


class AsConvolution(nn.Module):
    """The curves' values are padded with zeros."""

    def __init__(self, a, b):
        super().__init__()
        self.base, self.curves = nn.Conv2d(a, b, 3, 2, 1), nn.Conv2d(8 * a, b, 3, 2, 1)
        self.after = nn.Sequential(nn.InstanceNorm2d(b), nn.PReLU())

    def forward(self, x):
        curves = splines(x, torch.linspace(-4, 4, 12)).moveaxis(-1, 2).flatten(1, 2)
        return self.after(self.base(F.gelu(x)) + 3 * self.curves(curves))


_ON_ROWS = (
    Spline,
    Radial,
    Chebyshev,
    Recurrence,
    Fourier,
    Wavelet,
    Rational,
    Piecewise,
    Normalised,
)
STYLES = {kind.__name__: lambda a, b, kind=kind: OnTokens(kind(a, b)) for kind in _ON_ROWS}
STYLES |= {"OnPatches": OnPatches, "AsConvolution": AsConvolution}
