"""Every workload, in the order of the tables."""

from . import gradients, structured, wide
from .workload import Workload

_FOUND = (item for module in (gradients, structured, wide) for item in vars(module).values())
WORKLOADS = {item.name: item for item in _FOUND if isinstance(item, Workload)}
