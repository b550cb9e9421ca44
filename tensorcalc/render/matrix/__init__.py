"""Results in matrix notation: `tree` has the nodes, `translate` and `network` find them, `show` prints them."""

from .form import MatrixForm, matrix_form

__all__ = ["MatrixForm", "matrix_form"]
