from .reference.tensors import dependents as downstream  # RENAMED  # noqa: F401
