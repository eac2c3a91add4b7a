"""Which reader gives a model's rows their keys."""

from bestow_pyg.data.keyed import RowReader
from bestow_pyg.links.model import LinkModel
from bestow_pyg.serving.tensor_reader import TensorReader
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.tables import SourceSchema
from bestow_pyg.tables.reader import row_reader


def reader_for(
    model: FittedModel | LinkModel,
    options: SourceSchema | None,
    predicted: str,
    is_hetero: bool,
) -> RowReader:
    if options is None:
        return TensorReader(predicted, is_hetero)
    if not isinstance(model, LinkModel):
        return row_reader(options, options.predicted)
    relation = model.edge_type and model.edge_type[1]
    return row_reader(options, model.ends.events if model.ends else relation)
