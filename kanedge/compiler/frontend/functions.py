"""A `Form`'s functions of one input each, as a module that computes them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.frontend.forms import Form

_PROBE = torch.linspace(-7, 7, 2049).sinh() / 4
_USUAL = (nn.SiLU(), nn.Sigmoid(), nn.Tanh(), nn.Hardswish(), nn.ReLU6(), nn.GELU())
_INPUT = -1


@dataclass(frozen=True)
class _Term:
    steps: list[int]
    rows: Tensor | None
    """Among those steps' results, end to end. None is all of them in order."""
    scale: Tensor | None


class _Reader:
    """Computes a form's rows from the results of the steps that it uses."""

    def __init__(self, form: Form, held: dict[int, Tensor]) -> None:
        """`held` gives the atom in each row of each step's result."""
        self._bias = form.bias if form.bias.any() or not len(form.used) else None
        self.terms: list[_Term] = []
        for atoms, scale in zip(form.atom.T, form.scale.T, strict=True):
            if not scale.any():
                continue
            atoms = atoms.where(scale != 0, atoms[scale != 0][0])
            steps = form.source.step_of(atoms).unique().tolist()
            have = torch.cat([held[step] for step in steps])
            row_of = torch.zeros(int(have.max()) + 1, dtype=torch.long)
            row_of[have] = torch.arange(len(have))
            rows = None if torch.equal(have, atoms) else row_of[atoms]
            self.terms.append(_Term(steps, rows, None if (scale == 1).all() else scale))

    def __call__(self, results: dict[int, Tensor], like: Tensor) -> Tensor:
        total = None
        for term in self.terms:
            parts = [results[step] for step in term.steps]
            value = torch.cat(parts, 1) if parts[1:] else parts[0]
            value = value if term.rows is None else value.index_select(1, term.rows)
            value = value if term.scale is None else value * g.along(term.scale, 1, like)
            total = value if total is None else total + value
        if self._bias is None:
            assert total is not None
            return total
        bias = g.along(self._bias, 1, like)[None]
        return bias if total is None else total + bias


class Functions(nn.Module):
    """(1, C, ...) to (1, rows, ...). Only the atoms that the rows need are computed."""

    def __init__(self, form: Form, channels: Tensor) -> None:
        """`channels` says which of the source's channels the input holds."""
        super().__init__()
        source, needed = form.source, torch.zeros(len(form.source.channel_of), dtype=torch.bool)
        needed[form.used] = True
        held, arguments = {_INPUT: channels}, {}
        for index, step in reversed(list(enumerate(source.steps))):
            if len(rows := needed[step.first : step.first + step.count].nonzero()[:, 0]):
                held[index], arguments[index] = step.first + rows, [f.pick(rows) for f in step.args]
                needed[torch.cat([arg.used for arg in arguments[index]])] = True
        self._steps = [
            (index, source.steps[index], [_Reader(arg, held) for arg in arguments[index]])
            for index in sorted(arguments)
        ]
        self._output = _Reader(form, held)
        readers = [*((i, r) for i, _, own in self._steps for r in own), (None, self._output)]
        terms = [(index, term) for index, reader in readers for term in reader.terms]
        self._last_use = {step: index for index, term in terms for step in term.steps}
        self.gathers = any(term.rows is not None or term.steps[1:] for _, term in terms)

    def forward(self, x: Tensor) -> Tensor:
        results = {_INPUT: x}
        for index, step, readers in self._steps:
            args = [read(results, x) for read in readers]
            if step.operation:
                args[0] = step.operation(*map(_cast, args, step.dtypes))
            if not any(reader.terms for reader in readers):
                args[0] = args[0].expand(-1, -1, *x.shape[2:])
            results = {
                key: kept for key, kept in results.items() if self._last_use.get(key) != index
            }
            results[index] = _cast(args[0], torch.float32)
        y = self._output(results, x)
        return y if self._output.terms else y.expand(-1, -1, *x.shape[2:])


def _cast(value: Tensor, dtype: torch.dtype) -> Tensor:
    return value if value.dtype == dtype else value.to(dtype)


class KANFunctions(nn.Module):
    """What a `Basis` needs of a layer that was recognised. The rows go by function, then input."""

    def __init__(self, form: Form, channels: Tensor) -> None:
        super().__init__()
        self.functions, self._channels = Functions(form, channels), len(channels)

    def basis(self, x: Tensor) -> Tensor:
        y = self.functions(x.T.contiguous()[None])
        return y.reshape(-1, self._channels, int(x.shape[0])).permute(2, 0, 1)


class _Shared(nn.Module):
    """One channel's function, for all."""

    def __init__(self, function: Functions) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        if not self.function.gathers:
            return self.function(x)
        return self.function(x.reshape(1, 1, -1)).reshape(x.shape)


def _on_probe(function: Callable[[Tensor], Tensor], channels: int) -> Tensor:
    return function(_PROBE.expand(1, channels, -1))[0].nan_to_num(0)


def activation(form: Form, channels: Tensor) -> tuple[nn.Module, int, str]:
    """For a form with a row for each of `channels`: its module, number of curves, and name."""
    each = Functions(form, channels)
    curves = _on_probe(each, len(channels))
    if not torch.allclose(curves, curves[:1], 1e-6, 1e-7):
        return each, len(channels), "activation"
    leaky = nn.LeakyReLU(float(curves[0, 0] / _PROBE[0]))
    for usual in (*_USUAL, leaky):
        if torch.allclose(curves[0], usual(_PROBE), 1e-5, 1e-6):
            return usual, 1, type(usual).__name__
    return _Shared(Functions(form.pick(torch.tensor([0])), channels[:1])), 1, "activation"
