"""KAN layers: y[o] = sum over i of f[o, i](x[i]), each f a weighted sum of a few functions."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.layers.bspline import closed_form_basis, is_uniform, recursive_basis, uniform_knots
from kanedge.layers.sparse_spline import SparseSpline


def _over_channels(mix: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    last = x.movedim(1, x.dim() - 1)
    return mix(last.flatten(0, -2)).view(*last.shape[:-1], -1).movedim(x.dim() - 1, 1)


class KANLayer(nn.Module):
    """(N, inputs, ...) to (N, outputs, ...). A subclass gives `basis`, all the compiler needs.

    `weight` is (outputs, functions, inputs). Function 0 is the smooth base that training starts
    from, and the others start near zero.
    """

    def __init__(self, inputs: int, outputs: int, functions: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        weight = torch.empty(outputs, functions, inputs).uniform_(-bound, bound)
        weight[:, 1:] *= 0.1
        self.weight = nn.Parameter(weight)

    def basis(self, x: Tensor) -> Tensor:
        """(N, inputs) to (N, functions, inputs)."""
        raise NotImplementedError

    def mix(self, rows: Tensor) -> Tensor:
        """(N, inputs) to (N, outputs)."""
        return F.linear(self.basis(rows).flatten(1), self.weight.flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return _over_channels(self.mix, x)


class SiLULayer(KANLayer):
    """A KAN layer with its splines left out: the control that shows what they add."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def basis(self, x: Tensor) -> Tensor:
        return F.silu(x)[:, None]


class SplineKAN(KANLayer):
    """(N, inputs, ...) to (N, outputs, ...), by SiLU and a B-spline on each edge, at every pixel.

    Args:
        grid_size: The number of intervals in each spline's grid.
        order: The splines' degree. 3 is cubic.
        span: The inputs that the grid covers. The splines fade to zero beyond it.
    """

    knots: Tensor
    """(inputs, grid_size + 2 * order + 1). Loaded ones may be uneven."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        grid_size: int = 5,
        order: int = 3,
        span: tuple[float, float] = (-1.0, 1.0),
    ) -> None:
        if grid_size < 1 or order < 1 or span[0] >= span[1]:
            raise ValueError("a spline needs grid_size >= 1, order >= 1 and a rising span")
        super().__init__(inputs, outputs, 1 + grid_size + order)
        self.order = order
        self.uniform = True
        self.register_buffer("knots", uniform_knots(grid_size, order, span).repeat(inputs, 1))

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._knots_changed()

    def _knots_changed(self) -> None:
        self.uniform = is_uniform(self.knots)

    def _basis_on(self, x: Tensor, knots: Tensor) -> Tensor:
        splines = (closed_form_basis if self.uniform else recursive_basis)(x, knots, self.order)
        return torch.cat([F.silu(x)[:, None], splines], 1)

    def basis(self, x: Tensor) -> Tensor:
        return self._basis_on(x, self.knots)

    def mix(self, rows: Tensor) -> Tensor:
        if not self.uniform or torch.jit.is_tracing():
            return super().mix(rows)
        exact = rows.to(self.weight.dtype)  # Under autocast, bfloat16 would miss the grid's places.
        return SparseSpline.apply(exact, self.weight.flatten(1), self.knots, self.order).to(rows)

    def _even_knots(self, grid_size: int, seen: Tensor | None = None) -> Tensor:
        low, high = self.knots[:, self.order], self.knots[:, -self.order - 1]
        if seen is not None:
            # A constant feature has no range to fit, so it keeps its span.
            varies = seen.amax(0) - seen.amin(0) > 1e-3 * (high - low)
            low, high = seen.amin(0).where(varies, low), seen.amax(0).where(varies, high)
        unit = uniform_knots(grid_size, self.order, (0, 1)).to(low)
        return low[:, None] + (high - low)[:, None] * unit

    def _projection(self, knots: Tensor) -> Tensor:
        """(inputs, new, old): least-squares coefficients on `knots` of each present spline."""
        low, high = knots[:, self.order].double(), knots[:, -self.order - 1].double()
        along = torch.linspace(0, 1, 8 * max(knots.shape[1], self.knots.shape[1])).to(low)
        x = low + (high - low) * along[:, None]
        new, old = (
            recursive_basis(x, k.double(), self.order).permute(2, 0, 1) for k in (knots, self.knots)
        )
        return torch.linalg.solve(new.mT @ new, new.mT @ old).to(self.weight)

    @torch.no_grad()
    def refine(self, grid_size: int, seen: Tensor | None = None) -> None:
        """Move to an even grid of another size, keeping the learned curves within its span.

        Given inputs `seen` (N, inputs), each grid spans its input's range. `weight` becomes a
        new parameter, so make the optimizer afterwards.
        """
        knots = self._even_knots(grid_size, seen)
        splines = torch.einsum("inm,omi->oni", self._projection(knots), self.weight[:, 1:])
        self.weight = nn.Parameter(torch.cat([self.weight[:, :1], splines], 1))
        self.knots = knots
        self._knots_changed()


class CoarseToFineKAN(SplineKAN):
    """U-PKAN's switch: an image whose features vary little gets a coarser grid.

    It has `coarse_size` intervals, and serves where the input's variance is at most `threshold`.
    The coarse curves are the fine ones projected onto the coarse grid, so both share one weight.
    Each image's grid is chosen alone, whatever else is in its batch.
    """

    coarse_knots: Tensor
    coarse_map: Tensor
    """(inputs, coarse functions, fine functions)"""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        coarse_size: int = 10,
        grid_size: int = 15,
        span: tuple[float, float] = (-1.0, 1.0),
        threshold: float = 0.1,
    ) -> None:
        super().__init__(inputs, outputs, grid_size, span=span)
        self.coarse_size = coarse_size
        self.threshold = threshold
        self._knots_changed()

    def _knots_changed(self) -> None:
        super()._knots_changed()
        knots = self._even_knots(self.coarse_size)
        mapping = F.pad(self._projection(knots), (1, 0, 1, 0))
        mapping[:, 0, 0] = 1
        self.register_buffer("coarse_knots", knots, persistent=False)
        self.register_buffer("coarse_map", mapping, persistent=False)

    def coarse_basis(self, x: Tensor) -> Tensor:
        """What stands in for `basis` on the coarse grid; it has the same shape."""
        by_input = self._basis_on(x, self.coarse_knots).permute(2, 0, 1)
        return (by_input @ self.coarse_map).permute(1, 2, 0)

    def _coarse_mix(self, rows: Tensor) -> Tensor:
        return F.linear(self.coarse_basis(rows).flatten(1), self.weight.flatten(1))

    def is_coarse(self, x: Tensor) -> Tensor:
        """One flag per image."""
        return x.flatten(1).var(1, correction=0) <= self.threshold

    def forward(self, x: Tensor) -> Tensor:
        fine, coarse = super().forward(x), self.is_coarse(x)
        if not torch.jit.is_tracing() and not coarse.any():
            return fine
        mixed = _over_channels(self._coarse_mix, x)
        return mixed.where(coarse.view(-1, *[1] * (x.dim() - 1)), fine)


def with_recursion(network: nn.Module) -> nn.Module:
    """A copy that evaluates its splines as published KAN code does: the benchmarks' baseline."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, SplineKAN):
            layer.uniform = False
    return network
