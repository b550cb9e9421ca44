"""Ways to show a tensor: formulas, LaTeX, matrix forms, worked steps, pictures and SymPy."""
