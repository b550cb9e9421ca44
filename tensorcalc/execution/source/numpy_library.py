"""How NumPy spells the steps of a plan that are not calls."""

from . import runtime
from .spelling import Library

_ARRAYS = {
    "callable": "call({0}, {1}, {2}, {3})",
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

SOLVES = {"solve": "{0}.solve({1})", "solve_transposed": "{0}.solve({1}, transposed=True)"}
_MATRICES = {"symmetric": "symmetric({0}, {1})", **SOLVES}

NUMPY = Library(
    "numpy",
    "np",
    {"np": "import numpy as np", "special": "from scipy import special"},
    _ARRAYS | _SUMS | _MATRICES,
    runtime,
)
