"""What every SAM shares: channel maps Q, a hypernetwork that gives their weights T, and T . Q."""

import copy

import torch
from torch import Tensor, nn

from kanedge.layers import FloatModule, SplineKAN


class Hypernetwork(nn.Module):
    """SO-KAN: SAM's MLP plus a spline residual, which is zero and frozen until it is adapted."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.out = nn.Linear(width, channels)
        self.residual = SplineKAN(width, channels, span=(-3.0, 3.0)).requires_grad_(False)
        self.residual.weight.zero_()

    def frozen_part(self, token: Tensor) -> Tensor:
        return self.out(self.hidden(token))

    def forward(self, token: Tensor) -> Tensor:
        """The output token (N, width) to the channels' weights (N, channels)."""
        return self.frozen_part(token) + self.residual(token)


class BayesHead(FloatModule):
    """T-VBI: T is the mean of a Gaussian, and `sigma` its standard deviation over images."""

    sigma: Tensor

    def __init__(self, width: int, channels: int, scores_familiarity: bool) -> None:
        super().__init__()
        self.hypernetwork = Hypernetwork(width, channels)
        self.ood = nn.Linear(width, 1) if scores_familiarity else None
        self.register_buffer("sigma", torch.zeros(channels))

    @torch.no_grad()
    def measure_sigma(self, tokens: Tensor) -> None:
        """From the trunk's tokens on many images. No labels are needed."""
        self.sigma = self.hypernetwork(tokens[:, 0]).std(0, correction=0)

    def logits(self, tokens: Tensor, maps: Tensor) -> Tensor:
        return (self.hypernetwork(tokens[:, 0])[..., None, None] * maps).sum(1, keepdim=True)

    def forward(self, tokens: Tensor, maps: Tensor) -> Tensor:
        logits = self.logits(tokens, maps)
        planes = [torch.zeros_like(logits), logits]
        if not self.training:
            planes.append(self.sigma[:, None, None] * maps)
        if self.ood:
            planes.append(self.ood(tokens[:, 0])[..., None, None] + planes[0])
        return torch.cat(planes, 1)


class BayesSAM(nn.Module):
    """A view (N, 3, H, W), as `tasks.prompted.prompts` draws it, to (N, 2 + channels, h, w).

    The planes are the logits of background and lesion, and then each channel's map times its
    sigma. Their squares sum to the variance of the lesion's logit. With `classes` of 3, an
    out-of-distribution score comes last.
    """

    def __init__(
        self, classes: int, width: int, features: int, channels: int, activation: nn.Module
    ) -> None:
        if classes not in (2, 3):
            raise ValueError("it outlines one kind of thing, so the data must have one class")
        super().__init__()
        self.last = nn.Conv2d(features, 4 * channels, 1)
        self.unfold = nn.Sequential(activation, nn.PixelShuffle(2))
        self.head = BayesHead(width, channels, scores_familiarity=classes == 3)

    def trunk(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (N, count, width), the output token first, and features (N, C, h / 2, w / 2)."""
        raise NotImplementedError

    def maps(self, features: Tensor) -> Tensor:
        return self.unfold(self.last(features))

    def with_channels(self, kept: list[int]) -> "BayesSAM":
        """A frozen copy that shares this trunk, and never computes the other channels."""
        pruned = copy.copy(self)
        pruned._modules = dict(self._modules)
        pruned.last = nn.Conv2d(self.last.in_channels, 4 * len(kept), 1)
        rows = [4 * channel + corner for channel in kept for corner in range(4)]
        pruned.last.load_state_dict({k: v[rows] for k, v in self.last.state_dict().items()})
        pruned.head = BayesHead(
            self.head.hypernetwork.out.in_features, len(kept), bool(self.head.ood)
        )
        shared = ("hypernetwork.hidden", "hypernetwork.residual.knots", "ood")
        weights = self.head.state_dict().items()
        pruned.head.load_state_dict({k: v if k.startswith(shared) else v[kept] for k, v in weights})
        return pruned.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        tokens, features = self.trunk(x)
        return self.head(tokens, self.maps(features))
