"""Judging samples until there are enough for a verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .comparison import TOO_LARGE, Agreement, Judge, Mismatch, Unusable, judged
from .inputs.sizes import LONGEST_BOUND
from .inputs.space import Sample, Space
from .report import Result

EXAMPLES = 40


class Sweep(NamedTuple):
    """What a judge made of samples, up to the first mismatch or until enough agreed."""

    agreed: int
    mismatch: Mismatch | None = None
    enough: bool = False
    notes: Sequence[str] = ()
    obstacle: str = ""
    advice: str = ""

    @classmethod
    def of(cls, space: Space, judge: Judge, samples: Iterable[Sample], wanted: int, corners: bool = True) -> Sweep:
        """With `corners`, it then looks for a mismatch on each side of a kink that those samples missed."""
        agreed, refused, notes, obstacles = list[Sample](), list[Sample](), Counter[str | None](), Counter[str]()
        if space.narrowing.constant.issuperset([*space.inputs, *space.functions]) and not space.loose_sizes:
            wanted = 1
        for sample in samples:
            match outcome := judged(judge, sample):
                case Mismatch():
                    return cls(len(agreed), outcome)
                case Unusable(reason):
                    refused.append(sample)
                    obstacles[reason] += 1
                case Agreement(note):
                    agreed.append(sample)
                    notes[note] += 1
            hopeless = outcome == TOO_LARGE and not agreed
            if hopeless or (len(agreed) >= wanted and not _only_at_size_1(agreed, refused)):
                break
        for sample in space.corners(agreed) if corners else ():
            if isinstance(outcome := judged(judge, sample), Mismatch):
                return cls(len(agreed), outcome)
        remarks = [note for note, count in notes.items() if note and 2 * count > len(agreed)]
        longest = max((sample.point.sizes[dim] for sample in agreed for dim in space.sizing.used), default=0)
        if TOO_LARGE.reason in obstacles or any(n > max(longest, LONGEST_BOUND) for n in space.sizing.bounds.values()):
            remarks.append(f"no size above {longest} was tried; to go further, give arrays or a shape line")
        enough = 3 * len(agreed) >= wanted and not _only_at_size_1(agreed, refused)
        obstacle = max(obstacles, key=obstacles.__getitem__, default=space.sizing.problem)
        return cls(len(agreed), None, enough, remarks, obstacle, "" if obstacles else space.sizing.advice)

    def result(self, label: str, what: str) -> Result:
        """The verdict, where nothing mismatched."""
        inputs = f"{self.agreed} input{'s' * (self.agreed != 1)}"
        if self.enough:
            return Result(label, "holds", f"{what} on {inputs}", self.agreed, notes=list(self.notes))
        reason = f"{f'only {inputs}' if self.agreed else 'no input'} could be used, because {self.obstacle}"
        advice = "narrow the inputs to where it is defined, or give arrays: spec.check(x=...), or --inputs data.npz"
        return Result(label, "undecided", reason, self.agreed, notes=[self.advice or advice])


def _only_at_size_1(agreed: Sequence[Sample], refused: Sequence[Sample]) -> bool:
    """Whether some axis was of no use beyond size 1, where most mistakes hide."""

    def longer(samples: Sequence[Sample]) -> set[Any]:
        return {dim for sample in samples for dim, size in sample.point.sizes.items() if size > 1}

    return bool(refused and longer(refused) - longer(agreed))
