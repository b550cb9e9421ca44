"""Passes that make a plan fast on NumPy arrays: blocks, threads and fused loops. `accelerate` applies them."""
