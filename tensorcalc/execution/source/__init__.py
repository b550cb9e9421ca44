"""From a plan to Python source, and the table and helpers with which NumPy runs it."""
