"""What the server must know of a model, whether of rows or of links."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from bestow_pyg.links.model import LinkModel
from bestow_pyg.tables.schema.stored import SourceSchema


@dataclass(frozen=True)
class Interface:
    """What a request may hold.

    Attributes:
        schema: Its ``predicted`` is the table of the rows that name none.
        ends: For a model of links, the columns of the sources and the targets.
    """

    schema: SourceSchema
    ends: tuple[str, str] | None = None

    @classmethod
    def of(cls, model: Any, schema: SourceSchema | None) -> 'Interface':
        if schema is None:
            raise ValueError(
                'The model was not fitted on tables, so it cannot read rows '
                'of JSON. Fit it on what read_tables or read_database returns.'
            )
        if not isinstance(fitted := model.fitted_, LinkModel):
            return cls(schema)
        table, ends = schema.predicted, ('source', 'target')
        if fitted.ends:
            table = fitted.ends.events
            ends = fitted.ends.source, fitted.ends.target
        elif fitted.edge_type and fitted.edge_type[1] in schema.tables:
            table = fitted.edge_type[1]
        return cls(replace(schema, predicted=table), ends)

    def asks_for_links(self, route: str) -> bool:
        """Whether the rows are sources or pairs, and not those of a table."""
        return self.ends is not None and route == 'predict'


def fingerprint(model: Any) -> str:
    """Of a fit's scores and answers, which every saved format keeps."""
    digest = hashlib.sha256(repr(float(model.score_)).encode())
    if isinstance(model.fitted_, LinkModel):
        figures = model.leaderboard()[['score', 'seconds']].to_numpy(float)
    else:
        figures = model.fitted_.prediction.values.float().numpy()
    digest.update(figures.tobytes())
    return digest.hexdigest()
