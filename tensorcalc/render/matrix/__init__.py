"""Results in matrix notation: `sum[i](W[i,j] * e[i])` as Wᵀ e.

`tree` has the nodes of matrix algebra. `translate` turns each factor of a formula into a vector or a matrix, and
`network` multiplies them together. `show` prints the result, and `form` adds the layout and the notes.
"""

from .form import MatrixForm, matrix_form

__all__ = ["MatrixForm", "matrix_form"]
