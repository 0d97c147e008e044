"""The fields that the result of every job has."""

from collections.abc import Sequence
from dataclasses import dataclass

from siteatlas.core.errors import Problem


class ProblemReport:
    problems: Sequence[Problem]

    @property
    def complete(self) -> bool:
        """False if anything that should have been read was not. `problems` has the causes."""
        return not any(problem.lost for problem in self.problems)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ProblemReport):
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    """Information that is not a defect, such as the number of URLs that a filter excluded."""
