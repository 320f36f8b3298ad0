"""B-spline bases. Each takes x as (N, C) and gives (N, functions, C)."""

from functools import cache
from math import comb, factorial

import torch
from torch import Tensor


def uniform_knots(grid_size: int, order: int, span: tuple[float, float]) -> Tensor:
    """`grid_size` equal intervals over `span`, and `order` more beyond each end."""
    step = (span[1] - span[0]) / grid_size
    return (span[0] + step * torch.arange(-order, grid_size + order + 1).double()).float()


def is_uniform(knots: Tensor) -> bool:
    """Whether every input's knots, (C, knots), are evenly spaced."""
    steps = knots.diff(dim=1)
    return torch.allclose(steps, steps.mean(1, keepdim=True).expand_as(steps), rtol=2e-5, atol=0)


def _bump(distance: Tensor, order: int) -> Tensor:
    """The uniform B-spline at a distance from its centre, in grid steps: a sum of cut powers."""
    reach = (order + 1) / 2
    terms = []
    for j in range(order // 2 + 1):
        cut = (reach - j - distance).relu()
        power = cut * ((-1) ** j * comb(order + 1, j) / factorial(order))
        for _ in range(order - 1):
            power = power * cut
        terms.append(power)
    return sum(terms[1:], terms[0])


def grid_position(x: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """x in steps from the first of evenly spaced knots, and the steps per unit of x."""
    rate = (int(knots.shape[1]) - 1) / (knots[:, -1] - knots[:, 0])
    return (x - knots[:, 0]) * rate, rate


def closed_form_basis(x: Tensor, knots: Tensor, order: int) -> Tensor:
    """Exact on evenly spaced knots, and purely elementwise."""
    centres = torch.arange(int(knots.shape[1]) - order - 1).to(x) + (order + 1) / 2
    return _bump((grid_position(x, knots)[0][:, None] - centres[:, None]).abs(), order)


def recursive_basis(x: Tensor, knots: Tensor, order: int) -> Tensor:
    """Cox and de Boor's recursion: slow, but right on any rising knots."""
    x, t = x[:, None], knots.t()
    basis = ((x >= t[:-1]) & (x < t[1:])).to(x.dtype)
    for k in range(1, order + 1):
        rise = (x - t[: -k - 1]) / (t[k:-1] - t[: -k - 1])
        fall = (t[k + 1 :] - x) / (t[k + 1 :] - t[1:-k])
        basis = rise * basis[:, :-1] + fall * basis[:, 1:]
    return basis


@cache
def piece_polynomials(order: int) -> Tensor:
    """(power, piece): the `order + 1` functions alive in an interval, as polynomials over 0..1."""
    t = torch.linspace(0, 1, order + 1, dtype=torch.float64, device="cpu")
    centres = torch.arange(order + 1, device="cpu") - (order - 1) / 2
    values = _bump((t[:, None] - centres).abs(), order)
    return torch.linalg.solve(torch.vander(t, increasing=True), values)
