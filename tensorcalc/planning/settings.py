"""The thresholds at which a plan changes its method. The times that it compares are in `cost`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """None of these changes what a plan computes. Tests lower them, so that small cases run as large ones do."""

    # Planning.

    always_open: bool = False
    """Open every definition and bracket that can be opened without losing digits, whether or not that is cheaper."""

    largest_plain_mask: float = 4096
    """A condition over more entries than this gets a faster method, which checks its result for NaN at run time."""

    # Blocks, on NumPy.

    cores: int | None = None
    """The number of cores to plan for and to use. None stands for all that the process may use."""

    always_block: bool = False
    """Run in blocks whatever can be, whether or not that saves time."""

    cached_block_bytes: int = 1 << 20
    """The best size for the largest array of a block, which should stay in cache."""

    largest_block_bytes: int = 1 << 24
    """A temporary array that is larger than this is cut into blocks, whatever that costs."""

    largest_kept_entries: int = 1 << 16
    """A larger array that is cheap to make is made again by each group of steps that reads it, instead of kept."""

    # Loops, on NumPy.

    least_sunk_entries: int = 4096
    """An elementwise step moves into the loop that reads its result if each pass then has this many entries."""

    least_sunk_entries_fused: int = 32
    """The same for a compiled loop, where a step costs no call."""

    segment_passes: int = 40
    """The length of the segments into which a long loop with tiny steps is split, to run them side by side."""

    least_segment_rounds: float = 6
    """A loop is split only if running it in order takes as long as this many runs of all its segments."""

    # Stencils, on NumPy.

    band_bytes: int = 1 << 20
    """The size of a band. A stencil whose result is smaller runs whole."""

    shortest_banded_axis: int = 16
    """A shorter axis is not worth cutting into bands."""

    least_axis_per_margin: int = 8
    """The axis is at least this many times as long as the margin that neighbouring bands both compute."""

    least_band_passes: int = 2
    """A stencil that passes over its result no more often than this gains nothing from the cache."""


DEFAULTS = Settings()
