"""The differential campaign: generated specs, compared with a dense evaluator on PyTorch's autograd.

python -m tests.campaign --seeds 0:1000 --routes values,printed,code,torch,jax,dask,numba
"""
