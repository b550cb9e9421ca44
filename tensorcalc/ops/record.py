"""The record of an operation: all that any stage knows of it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .symbolic import Symbolic


class Arrays(NamedTuple):
    """How the array libraries spell an operation, as templates of its arguments {0}, {1}, …

    In a template, `xp` is the library and `special` its counterpart of `scipy.special`.
    """

    default: str
    numpy: str = ""
    torch: str = ""
    jax: str = ""
    cupy: str = ""
    numpy_in_place: str = ""  # writes over the array {out}
    torch_in_place: str = ""
    exported: str = ""  # a plainer spelling, for code that people will read
    routines: tuple[Callable[..., Any], ...] = ()  # what the templates call by name; exported code holds copies


def ufunc(name: str, **own: str) -> Arrays:
    """A function of one argument that has this name in every library, and can write over its argument."""
    in_place = {"numpy_in_place": f"xp.{name}({{0}}, out={{out}})", "torch_in_place": f"{{0}}.{name}_()"}
    return Arrays(f"xp.{name}({{0}})")._replace(**in_place | own)  # type: ignore[arg-type]


def special(name: str, **own: str) -> Arrays:
    """A function of one argument that has this name in `scipy.special`."""
    in_place = {"numpy_in_place": f"special.{name}({{0}}, out={{out}})"}
    return Arrays(f"special.{name}({{0}})")._replace(**in_place | own)  # type: ignore[arg-type]


class Layout(NamedTuple):
    """A call that is not written name(argument).

    In the template, $x is the argument, $atom is the same in brackets unless it is one symbol, and $group is the same
    with no line break. In LaTeX, $left and $right enlarge a delimiter to fit it.
    The result `binds` like one symbol, like a power, or is open: it would swallow the factors on its right.
    """

    template: str
    binds: Literal["atom", "power", "open"] = "power"


class Typeset(NamedTuple):
    """How an operation looks in Unicode and in LaTeX, if not as its name with the arguments in brackets."""

    command: str = ""  # amsmath's own, such as \sin
    letter: str = ""  # a Greek letter that stands for it, unless the spec uses that letter
    unicode: Layout | None = None
    latex: Layout | None = None
    bare_argument: bool = False  # log x, where x is one tensor
    power_on_name: bool = False  # sin²(x)
    also_of_matrices: bool = False  # exp(A) could be the matrix exponential, so a matrix form says that it is not


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """An operation. Calling it builds a formula, for use in the `partials` or the `definition` of another.

    A stage that finds its field empty uses the `definition`. Failing that, it refuses or declines: it never guesses.
    """

    name: str
    signature: str = "()->()"
    """As for NumPy's generalised ufuncs. It takes either scalars, entry by entry, or one array: "(n,n)->(n)"."""

    # Notation
    public: bool = True
    """Whether a spec can call it. The others arise from derivatives, identities or plans."""
    aliases: tuple[str, ...] = ()
    latex_aliases: tuple[str, ...] = ()
    family: Callable[[int], Op] | None = None
    """For a function that is written with a whole number first, as polygamma(2, x) is: the record for each number."""
    orders: tuple[int, ...] = ()
    """Which member of a family this is: how often it has been differentiated by each argument."""
    requires_symmetric: bool = False

    # Calculus
    partials: Callable[..., Any] | None = None
    """For an elementwise function, `partials(y, *args)` is the derivative of its value y by each argument.

    For a function of an array, `partials(A, *entry, *by)` lists the terms of the derivative of its entry by A[by].
    """
    definition: Callable[..., Any] | None = None
    """The operation in terms of others."""

    # Facts
    domain: tuple[float, float] | None = None
    """The interval in which its last argument must lie, if that may not be any real number."""
    has_poles: bool = False
    """Whether it is undefined at some arguments, though no one interval says which."""
    overflows: bool = False
    kink: Callable[..., Any] | None = None
    """A function of the arguments that is 0 where this one is not smooth."""
    flat: bool = False
    """Whether its derivative is 0 everywhere, by convention."""
    at_zero: int | None = None
    odd: bool = False
    positive: bool = False
    commutative: bool = False
    commutes_with_transpose: bool = False
    """Whether f(Aᵀ) is f(A)ᵀ. Then a symmetric argument gives a symmetric result."""

    # Checking
    reference: Callable[..., Any] | None = None
    """Its value on NumPy arrays, for the checker. This shares no code with `arrays`, and is NaN where undefined."""
    piecewise: bool = False
    """Whether `reference` also takes the unperturbed arguments, so that a finite difference crosses no kink."""
    at_large_arguments: Literal["saturates", "oscillates"] | None = None
    """What makes a large argument a poor one for finite differences."""
    condition: Callable[[Any], Any] | None = None
    """For a function of an array, its condition number."""

    # Printing
    typeset: Typeset = Typeset()
    sympy: Callable[..., Any] | None = None
    """`sympy(sp, *args)` is its value in the module sp; for an array, `sympy(sp, A, *entry)`. None declines."""
    in_print: Callable[..., Any] | None = None
    """For a function of an array that is only for computing, `in_print(A, *entry)` is what formulas and proofs use."""
    derivative_of: tuple[str, int] | None = None
    """Another function and a number of primes, to write it where a spec has taken its name: cos is sin'."""
    infix: str = ""
    """Its sign in a printed plan."""
    noun: str = ""
    """A name for its result in exported code."""

    # Computing
    arrays: Arrays | None = None
    gives_truth: bool = False
    factorisation: Op | None = None
    """For a function of an array, the step whose result is its {0}. Functions that name the same one share it."""
    kernel: str = ""
    """A template for one entry in a compiled loop, in the words of `fused/tracing.py` and `fused/elementary.py`."""
    vectorises: bool = True
    """False if the kernel calls the C library. NumPy is as fast, so that is used only to keep a recurrence whole."""
    cost: float = 1
    """The time for one entry, counted in additions; for an n×n matrix, the operations divided by n³."""

    is_user = False

    def __post_init__(self) -> None:
        takes_scalars = not any(self.argument_axes) and not self.result_axes
        takes_one_array = self.arity == 1 and set(self.result_axes) <= set(self.argument_axes[0])
        if not (takes_scalars or takes_one_array):
            raise ValueError(f"{self.name} must take scalars, or one array that has every axis of its result")

    def __call__(self, *args: Any) -> Symbolic:
        return Symbolic(self, args)

    def __repr__(self) -> str:
        return self.name + (str(list(self.orders)) if self.orders else "")

    @property
    def identity(self) -> tuple[Any, ...]:
        """What tells it from the others, in a form that is the same in every process."""
        return self.name, self.orders, self.is_user, None

    @cached_property
    def argument_axes(self) -> tuple[tuple[str, ...], ...]:
        """The letters of the axes that it takes whole from each argument. Any further axes are a batch."""
        return _axes(self.signature.partition("->")[0])

    @cached_property
    def result_axes(self) -> tuple[str, ...]:
        [axes] = _axes(self.signature.partition("->")[2])
        return axes

    @cached_property
    def result_from(self) -> tuple[int, ...]:
        """For each axis of the result, the axis of the argument that gives its size: (0, 1) for "(n,n)->(n,n)"."""
        found: list[int] = []
        for letter in self.result_axes:
            found.append(next(k for k, own in enumerate(self.argument_axes[0]) if own == letter and k not in found))
        return tuple(found)

    @property
    def arity(self) -> int:
        return len(self.argument_axes)

    @cached_property
    def is_elementwise(self) -> bool:
        return not any(self.argument_axes)

    @property
    def is_total(self) -> bool:
        """Whether it is known to be defined at all real arguments."""
        return not (self.domain or self.has_poles or self.is_user)

    @property
    def jumps(self) -> bool:
        """Whether it is like sign or step, whose value one rounding of the argument can change altogether."""
        return self.flat and self.kink is not None


def _axes(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(re.findall(r"\w+", group)) for group in re.findall(r"\(([^()]*)\)", text))


@dataclass(frozen=True, eq=False, repr=False)
class UserFunction(Op):
    """A function that a spec declares, or one of its derivatives. Its `formula`, if any, is a piece of the algebra."""

    formula: Any = None
    is_user = True

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.name, self.orders, self.is_user, self.formula

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def primes(self) -> int:
        return self.orders[0]


def user_function(name: str, primes: int = 0, formula: Any = None) -> UserFunction:
    """The record of f, f', f'', … If it has no formula, a call passes a list of callables under its name."""
    return UserFunction(
        name,
        orders=(primes,),
        formula=formula,
        partials=lambda y, x: user_function(name, primes + 1, formula)(x),
    )
