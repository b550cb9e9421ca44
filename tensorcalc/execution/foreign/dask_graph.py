from ..libraries.dask_graph import DaskGraph, failing_if

Graph, guarded = DaskGraph, failing_if  # RENAMED
