"""A short formula for a curve: one or two terms c * g(a * x + b), and a constant."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy
from sympy.utilities.lambdify import implemented_function

from kanedge.arrays import Array

DIGITS = 3
_GOOD_ENOUGH = 1e-4  # Of the variance. Below this, only brevity counts.
_AROUND = np.linspace(-1.5, 1.5, 7)
_PER_NUMBER = 0.7  # Each further number in a formula must halve what is left unexplained.


def _silu(u: Array) -> Array:
    return u * (1 + np.tanh(u / 2)) / 2


_SILU = implemented_function("silu", _silu)


@dataclass(frozen=True)
class _Shape:
    of: Callable[[Any, Any], Any]
    """Takes u and a module, NumPy or SymPy."""
    free: Literal["", "a", "b", "ab"]
    """What the outer factor and constant cannot stand in for."""
    signs: tuple[int, ...] = (1,)


_SINE = _Shape(lambda u, m: m.sin(u), "ab")
_SHAPES = (
    _Shape(lambda u, m: u, ""),
    _Shape(lambda u, m: u**2, "b"),
    _Shape(lambda u, m: m.exp(u), "a", (1, -1)),
    _Shape(lambda u, m: u * u * u, "b"),
    _Shape(lambda u, m: abs(u), "b"),
    _Shape(lambda u, m: m.log(u), "b", (1, -1)),
    _Shape(lambda u, m: m.sqrt(u), "b", (1, -1)),
    _Shape(lambda u, m: 1 / u, "b"),
    _SINE,
    _Shape(lambda u, m: m.tanh(u), "ab"),
    _Shape(lambda u, m: m.exp(-(u**2)), "ab"),
    _Shape(lambda u, m: _silu(u) if m is np else _SILU(u), "ab", (1, -1)),
)


def rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


@dataclass(frozen=True)
class _Term:
    shape: _Shape
    a: float
    b: float

    def of(self, x: Any, module: Any) -> Any:
        scaled = x if self.a == 1 else self.a * x
        return self.shape.of(scaled + self.b if self.b else scaled, module)


@dataclass(frozen=True)
class Formula:
    terms: tuple[_Term, ...]
    factors: tuple[float, ...]
    constant: float
    r2: float
    """The share of the curve's variance that it explains, with its numbers rounded as shown."""

    def of(self, x: Any, module: Any = np) -> Any:
        parts = (c * term.of(x, module) for c, term in zip(self.factors, self.terms, strict=True))
        return sum(parts, 0 * x + self.constant)

    def __str__(self) -> str:
        return written(self.of(sympy.Symbol("x"), sympy))


def written(expression: Any) -> str:
    short = expression.xreplace({n: sympy.Float(n, DIGITS) for n in expression.atoms(sympy.Float)})
    return sympy.sstr(short, full_prec=False).replace("**", "^")


def r_squared(true: Array, fitted: Array) -> float:
    spread, left = np.var(true), np.mean((true - fitted) ** 2)
    return float(1 - left / spread) if spread else float(left == 0)


def _search(shape: _Shape, sign: int, x: Array, y: Array) -> _Term:
    """A grid over the term's steepness and centre, which closes in on the best correlation."""
    middle, reach = (x[-1] + x[0]) / 2, (x[-1] - x[0]) / 2
    steeps = np.linspace(-1.2, 2.7, 27) if "a" in shape.free else np.array([math.log(reach)])
    centres = np.linspace(-4, 4, 65) if "b" in shape.free else np.array([-middle / reach])
    steps = [np.ptp(values) / len(values) for values in (steeps, centres)]
    y = y - y.mean()
    for _ in range(20 if shape.free else 1):
        a = sign * np.exp(steeps)[:, None, None] / reach
        b = -a * (middle + reach * centres[:, None])
        values = shape.of(a * x + b, np)
        values -= values.sum(2, keepdims=True) / len(x)
        fit = (values @ y) ** 2 / np.einsum("abx,abx->ab", values, values)
        fit[~np.isfinite(fit)] = 0
        if shape is _SINE:  # A far crest fits as well as the nearest, but is slow to close in on.
            fit[np.abs(np.outer(np.exp(steeps), centres)) > 2.5] = -1
        row, column = divmod(int(fit.argmax()), len(centres))
        best = float(a[row, 0, 0]), float(b[row, column, 0])
        steeps, centres = (
            at + step * (_AROUND if step else _AROUND[:1])
            for at, step in zip((steeps[row], centres[column]), steps, strict=True)
        )
        steps = [0.75 * step for step in steps]
    shift = math.remainder(best[1], math.pi) if shape is _SINE else best[1]
    return _Term(shape, rounded(best[0]), rounded(shift) if "b" in shape.free else 0)


def _weighed(terms: tuple[_Term, ...], x: Array, y: Array) -> Formula | None:
    columns = np.column_stack([*(term.of(x, np) for term in terms), np.ones_like(x)])
    sizes = np.abs(columns).max(0)
    if not np.isfinite(columns).all() or not sizes.all():
        return None
    factors = [
        rounded(c) for c in (np.linalg.lstsq(columns / sizes, y, rcond=None)[0] / sizes)[:-1]
    ]
    constant = rounded(np.mean(y - columns[:, :-1] @ factors))
    return Formula(terms, tuple(factors), constant, r_squared(y, columns @ [*factors, constant]))


def _cost(formula: Formula) -> float:
    numbers = sum(1 + len(term.shape.free) for term in formula.terms)
    return math.log(1 - formula.r2 + _GOOD_ENOUGH) + _PER_NUMBER * numbers


def _with_a_term(given: tuple[_Term, ...], x: Array, y: Array, rest: Array) -> list[Formula]:
    terms = (_search(shape, sign, x, rest) for shape in _SHAPES for sign in shape.signs)
    return [formula for term in terms if (formula := _weighed((*given, term), x, y))]


@np.errstate(all="ignore")
def fit_formula(x: Array, y: Array) -> Formula:
    """`x` rises. Spaced as the inputs really are, it weighs each part of the curve by its use."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    if not np.ptp(x) or not np.ptp(y):
        return Formula((), (), rounded(y[0]), 1.0)
    singles = _with_a_term((), x, y, y)
    best = min(singles, key=_cost)
    if 1 - best.r2 < 20 * _GOOD_ENOUGH:
        return best
    pair = min(_with_a_term(best.terms, x, y, y - best.of(x)), key=_cost)
    second = pair.factors[1] * pair.terms[1].of(x, np)
    return min(best, pair, *_with_a_term(pair.terms[1:], x, y, y - second), key=_cost)
