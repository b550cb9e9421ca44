"""How NumPy spells each operation of a plan."""

from . import runtime
from .spelling import Library

_UNARY = {
    **{name: f"np.{name}" for name in "exp log log1p expm1 sqrt abs sign sin cos tan sinh cosh tanh square".split()},  # noqa: SIM905
    "atan": "np.arctan",
    "negative": "np.negative",
    "erf": "special.erf",
    "lgamma": "special.gammaln",
    "digamma": "special.digamma",
    "sigmoid": "special.expit",
}
_BINARY = ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"]

_ELEMENTWISE = {
    **{op: function + "({0})" for op, function in _UNARY.items()},
    **{f"{op}_into": function + "({0}, out={out})" for op, function in _UNARY.items()},
    **{op: f"np.{op}" + "({0}, {1})" for op in _BINARY},
    **{f"{op}_into": f"np.{op}" + "({0}, {1}, out={out})" for op in _BINARY},
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "relu": "np.maximum({0}, 0)",
    "relu_into": "np.maximum({0}, 0, out={out})",
    "step": "np.greater({0}, 0).astype(dtype)",
    "step_into": "np.greater({0}, 0, out={out})",
    "softplus": "softplus({0})",
    "polygamma": "special.polygamma({0}, {1}).astype(dtype)",
    "stop_gradient": "{0}.copy()",
    "finite": "np.where(np.isfinite({0}), {0}, 0)",
    "where": "np.where({0}, {1}, {2})",
    "where_into": "keep({0}, {1}, {2})",
    "==": "{0} == {1}",
    "!=": "{0} != {1}",
    ">=": "{0} >= {1}",
    "and": "{0} & {1}",
    "clip": "np.clip({0}, {1}, {2})",
    "real": "{0}.astype(dtype)",
    "call": "call({0}, {1}, {2}, {3})",
}

_ARRAYS = {
    "zeros": "np.zeros({0}, dtype)",
    "empty": "np.empty({0}, dtype)",
    "full": "np.full({0}, {1}, dtype)",
    "range": "np.arange({0})",
    "table": "table({0}, {1}, dtype)",
    "broadcast": "np.full({1}, {0}, dtype)",
    "copy": "{0}.copy()",
    "scalar": "{0}[()]",
    "stack": "np.stack({0})",
    "T": "{0}.T",
    "mT": "{0}.mT",
    "transpose": "{0}.transpose{1}",
    "reshape": "{0}.reshape({1})",
    "flip": "np.flip({0}, {1})",
    "strided": "strided({0}, {1}, {2}, {3})",
    "pad": "pad({0}, {1})",
    "gather": "{0}[{1}]",
    "take": "{0}.take({1}, axis=0)",
    "scatter_into": "scatter_add({0}, {1}, {2})",
    "add_overlapping": "add_overlapping({0}, {1}, {2}, {3})",
    "has_nan": "np.isnan({0}).any()",
}

_SUMS = {
    "sum": "{0}.sum(axis={1})",
    "prod": "{0}.prod(axis={1})",
    "max": "{0}.max(axis={1}, initial=-np.inf)",
    "min": "{0}.min(axis={1}, initial=np.inf)",
    "prefix_sum": "prefix(np.add, {0}, {1})",
    "prefix_prod": "prefix(np.multiply, {0}, {1})",
    "few_max": "pairwise(np.maximum, {0}, {1})",
    "few_min": "pairwise(np.minimum, {0}, {1})",
    "matmul": "{0} @ {1}",
    "small_matmul": "{0}.dot({1})",
    "vecdot": "np.vecdot({0}, {1})",
    "einsum": "np.einsum({0}, {1})",
    "gram": "gram({0}, {1})",
    "gram_over": "gram({0}, {1}, overwrite=True)",
}

FACTOR_METHODS = {
    "det": "{0}.det()",
    "logdet": "{0}.logdet()",
    "inv": "{0}.inv()",
    "adjugate": "{0}.adjugate()",
    "solve": "{0}.solve({1})",
    "solve_transposed": "{0}.solve({1}, transposed=True)",
}
_MATRICES = {"symmetric": "symmetric({0}, {1})", "factor": "Factors({0}, {1}, {2}, {3})", **FACTOR_METHODS}

NUMPY = Library(
    "numpy",
    {"np": "import numpy as np", "special": "from scipy import special"},
    _ELEMENTWISE | _ARRAYS | _SUMS | _MATRICES,
    runtime,
)
