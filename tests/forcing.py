"""Settings under which the smallest arrays are treated as the largest are."""

from tensorcalc.execution.compiled import Compiled
from tensorcalc.planning.settings import Settings

TWO_CORES = Settings(cores=2)

# Small cases run in blocks, bands and segments, and their conditions get the methods for large ones.
BLOCKS = Settings(
    largest_plain_mask=1,
    cores=2,
    always_block=True,
    largest_block_bytes=256,
    largest_kept_entries=0,
    least_sunk_entries=0,
    least_sunk_entries_fused=0,
    segment_passes=1,
    least_segment_rounds=0.7,
    band_bytes=8,
    shortest_banded_axis=3,
    least_axis_per_margin=0,
    least_band_passes=0,
)

OPENED = Settings(always_open=True)


def compile_with(settings, spec, *names, backend="numpy"):
    return Compiled(spec.program, names, backend, settings)
