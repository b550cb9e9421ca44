"""Benchmarks of tensorcalc. From the repository root: `python -m benchmarks --help`, `python -m benchmarks.scaling`."""
