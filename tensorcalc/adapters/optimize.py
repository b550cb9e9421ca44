"""A scalar of a spec as a problem for `scipy.optimize.minimize`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import TensorCalcError
from ..execution import Compiled
from ..execution.additions import AddedDerivatives, as_tuple

if TYPE_CHECKING:
    from ..spec import Spec

Vector = NDArray[np.float64]


class Problem:
    """A function of one flat vector, with its derivatives, as `scipy.optimize.minimize` takes them.

    The vector holds the variables in order, each flattened by rows; of a symmetric one, only the upper triangle.
    """

    def __init__(self, spec: Spec, loss: str, wrt: Sequence[str], data: Mapping[str, Any]) -> None:
        self._value = spec.compile(loss)
        self._program, self._loss, self._data = spec.program, loss, data
        self._slots: dict[str, NDArray[np.intp]] = {}  # for each entry of a variable, its position in the vector
        self.size = 0
        for name, shape in variable_shapes(spec, loss, wrt, data).items():
            slots = np.arange(np.prod(shape, dtype=int)).reshape(shape)
            if name in spec.program.symmetric:
                # Entries [i,j] and [j,i] share one position, and the positions are renumbered without gaps.
                slots = np.unique(np.minimum(slots, slots.mT), return_inverse=True)[1].reshape(shape)
            self._slots[name] = self.size + slots
            self.size += int(slots.max(initial=-1)) + 1
        self._flat = np.concatenate([np.ravel(slots) for slots in self._slots.values()])
        self.x0 = self.pack(**{name: data.get(name, 0) for name in wrt})

    def pack(self, /, **variables: ArrayLike) -> Vector:
        """The vector that holds these values of the variables. A number fills its variable."""
        if variables.keys() != self._slots.keys():
            raise TensorCalcError(f"pack takes the variables {', '.join(self._slots)}, and got {', '.join(variables)}")
        x = np.empty(self.size)
        for name, slots in self._slots.items():
            if np.shape(variables[name]) not in ((), np.shape(slots)):
                raise TensorCalcError(f"{name} has shape {np.shape(slots)}, not {np.shape(variables[name])}")
            x[slots] = variables[name]
        return x

    def unpack(self, x: ArrayLike) -> dict[str, Vector]:
        """The variables that a vector holds, by name."""
        x = np.asarray(x, dtype=np.float64)
        if x.shape != (self.size,):
            raise TensorCalcError(f"the vector of {', '.join(self._slots)} has shape ({self.size},), not {x.shape}")
        return {name: x[slots] for name, slots in self._slots.items()}

    def fun(self, x: ArrayLike) -> float:
        """The loss."""
        return float(self._value(**self._at(x)))

    def jac(self, x: ArrayLike) -> Vector:
        """Its gradient."""
        return self._packed_gradient(self._gradient(**self._at(x)))

    def hessp(self, x: ArrayLike, p: ArrayLike) -> Vector:
        """Its Hessian times the vector p, without forming the Hessian."""
        function, seeds = self._hessian_product
        return self._packed_gradient(function(**self._at(x), **dict(zip(seeds, self.unpack(p).values()))))

    def hess(self, x: ArrayLike) -> Vector:
        """Its Hessian, as a dense matrix."""
        hessian = np.zeros((self.size, self.size))
        pairs = combinations_with_replacement(self._slots.values(), 2)
        for (rows, columns), block in zip(pairs, as_tuple(self._hessian(**self._at(x)))):
            at = np.ix_(np.ravel(rows), np.ravel(columns))
            # A block off the diagonal is also added, transposed, on the other side.
            for view in (hessian,) if rows is columns else (hessian, hessian.T):
                np.add.at(view, at, np.reshape(block, (np.size(rows), np.size(columns))))
        return hessian

    def _at(self, x: ArrayLike) -> dict[str, Any]:
        return {**self._data, **self.unpack(x)}

    def _packed_gradient(self, gradients: object) -> Vector:
        """The gradients as one vector. The two mirrored entries of a symmetric variable add up."""
        weights = np.concatenate([np.ravel(gradient) for gradient in as_tuple(gradients)])
        return np.bincount(self._flat, weights, self.size).astype(np.float64, copy=False)

    @cached_property
    def _gradient(self) -> Compiled:
        new = AddedDerivatives(self._program)
        for name in self._slots:
            new.derivative(((self._loss, name), {}))
        return Compiled(new.extended(), new.names)

    @cached_property
    def _hessian(self) -> Compiled:
        new = AddedDerivatives(self._program)
        for pair in combinations_with_replacement(self._slots, 2):
            new.derivative(((self._loss, *pair), {}))
        return Compiled(new.extended(), new.names)

    @cached_property
    def _hessian_product(self) -> tuple[Compiled, list[str]]:
        new = AddedDerivatives(self._program)
        seeds = {name: new.fresh("d" + name) for name in self._slots}
        for name in self._slots:
            # The sum, over every variable `other`, of diff(loss, name, other) contracted with other's seed.
            new.derivative(*(((self._loss, name, other), {2: seed}) for other, seed in seeds.items()))
        return Compiled(new.extended(), new.names), list(seeds.values())


def as_scipy(spec: Spec, loss: str, /, wrt: str | Sequence[str], **data: Any) -> Problem:
    """The scalar `loss` as a function of the inputs `wrt`, with every other input fixed by `data`.

    A variable that is also in `data` starts there, in `x0`; the others start at zero.
    """
    return Problem(spec, loss, [wrt] if isinstance(wrt, str) else list(wrt), data)


def variable_shapes(spec: Spec, loss: str, wrt: Sequence[str], data: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """The shape of each variable, as far as the data gives it. Refuses a loss or variables that cannot be used."""
    program = spec.program
    if program.dims[loss]:
        raise TensorCalcError(f"{loss} has axes, and only a scalar can be minimised", program.span(loss))
    real = [name for name in program.inputs if name not in program.integers]
    if not wrt or len(set(wrt)) < len(wrt) or not set(wrt) <= set(real):
        raise TensorCalcError(f"wrt={list(wrt)} must name inputs, each once", fix=f"choose from {', '.join(real)}")
    shapes = {name: np.shape(value) for name, value in data.items() if name in program.inputs}
    given = {name: value for name, value in data.items() if name in program.sizes}
    sizes = program.shapes.resolve(shapes, given, [dim for name in wrt for dim in program.dims[name]])
    return {name: tuple(sizes[dim] for dim in program.dims[name]) for name in wrt}
