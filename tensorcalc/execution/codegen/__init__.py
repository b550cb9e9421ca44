"""From a plan to Python source. No array library but NumPy is imported until that source is run.

`tables.py` says how each library spells each step. `spelling.py` makes the parts of a line, and the emitters the lines.
"""
