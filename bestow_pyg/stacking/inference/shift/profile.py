"""Whether the rows to predict are like those that gave the score."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.graph import neighbour_sum
from bestow_pyg.data.problem import Problem
from bestow_pyg.features.paths.plan import PathPlan
from bestow_pyg.stacking.inference.shift.columns import (
    ColumnProfile,
    Finding,
    least_shift,
    quantiles,
    sample_rows,
)
from bestow_pyg.stacking.inference.shift.linked_tables import (
    TableProfile,
    profile_tables,
)
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.warn import warn

NEIGHBOURS, DEGREE = '(labelled neighbours)', '(degree)'


class ShiftWarning(UserWarning):
    """The rows to predict differ from the rows that gave ``score_``.

    Attributes:
        findings: Each one, as a sentence that starts with its subject.
    """

    findings: tuple[str, ...] = ()


@storable('profile')
@dataclass(frozen=True, eq=False)
class Profile(ColumnProfile):
    """What some predicted rows are like, with their links.

    Attributes:
        with_neighbour: The share of rows that have a labelled neighbour.
        tables: The linked tables that the model reads.
    """

    with_neighbour: float
    tables: tuple[TableProfile, ...] = ()

    @classmethod
    def of(
        cls,
        features: Features,
        problem: Problem,
        rows: Tensor,
        paths: PathPlan | None = None,
    ) -> 'Profile':
        """With ``paths``, it also profiles the tables that those read."""
        tables: tuple[TableProfile, ...] = ()
        if paths:
            tables = profile_tables(problem.graph.encoded, paths, rows.cpu())
        rows = sample_rows(rows)
        own = cls.of_blocks(features, problem.features, rows)
        adjacency, at = problem.graph.adjacency, rows.to(problem.graph.device)
        degrees = quantiles(adjacency.rowptr.diff()[at].cpu().numpy())
        labelled = neighbour_sum(adjacency, problem.known.float()[:, None])[at]
        return cls(
            len(rows),
            own.values | {DEGREE: degrees},
            own.gaps,
            own.unknown,
            float((labelled > 0).float().mean()),
            tables,
        )

    def findings(self, later: 'Profile') -> Iterator[Finding]:
        """Each way in which ``later`` differs, by more than chance."""
        yield from self.changes(later)
        least = least_shift(self.size, later.size)
        share, before_share = later.with_neighbour, self.with_neighbour
        if (size := before_share - share) > least:
            yield (
                NEIGHBOURS,
                f'{share:.0%} have one, down from {before_share:.0%}',
                size,
            )


def compare(
    scored: Profile | None,
    features: Features,
    problem: Problem,
    rows: Tensor,
    uses_graph: bool,
    others: list[Finding],
) -> pd.DataFrame:
    """The findings about ``rows``, largest first.

    Args:
        others: Found already. They take the place of any on their subjects.
    """
    found = []
    if scored and len(rows):
        found = list(scored.findings(Profile.of(features, problem, rows)))
    if not uses_graph:
        found = [each for each in found if each[0] not in (NEIGHBOURS, DEGREE)]
    elif scored:
        for each in scored.tables:
            found += each.findings(problem.graph.encoded, rows.cpu())
    subjects = {each[0] for each in others}
    found = [each for each in found if each[0] not in subjects]
    return as_table([*found, *others])


def as_table(findings: list[Finding]) -> pd.DataFrame:
    table = pd.DataFrame(findings, columns=['subject', 'finding', 'size'])
    return table.sort_values('size', ascending=False, ignore_index=True)


def describe(findings: pd.DataFrame) -> list[str]:
    return [f'{row.subject}: {row.finding}' for row in findings.itertuples()]


def warn_of(findings: pd.DataFrame, check: str = 'model.check(data)') -> None:
    if not findings.empty:
        lines = describe(findings)
        warning = ShiftWarning(
            f'The rows to predict differ from those that gave the score, so '
            f'score_ and the intervals do not hold for them. '
            f'{"; ".join(lines[:5])}. See {check}.'
        )
        warning.findings = tuple(lines)
        warn(warning)
