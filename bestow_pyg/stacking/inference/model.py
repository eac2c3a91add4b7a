"""Everything that a fit leaves, and that is saved."""

from dataclasses import dataclass
from typing import Any

from bestow_pyg.data.periods import TimeFolds
from bestow_pyg.data.schema import Schema
from bestow_pyg.data.target import Target
from bestow_pyg.stacking.inference.node_index import NodeIndex
from bestow_pyg.stacking.inference.stack import Prediction, Stack
from bestow_pyg.stacking.inference.summary import FitSummary
from bestow_pyg.storable import storable


@storable('fitted_model')
@dataclass(frozen=True, eq=False)
class FittedModel:
    """The state of a fitted :class:`StackedEnsemble`.

    Attributes:
        prediction: For the fitted graph.
        table_options: How a reader made that graph, if one did.
        time_folds: Of a dated graph, whose rows need no matching.
    """

    schema: Schema
    target: Target
    directed: bool
    stack: Stack
    nodes: NodeIndex
    prediction: Prediction
    summary: FitSummary
    table_options: dict[str, Any] | None
    time_folds: TimeFolds | None
