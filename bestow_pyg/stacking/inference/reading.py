"""Reading a later graph as a model's own was read."""

from dataclasses import replace

from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.stacking.inference.model import FittedModel


def read_later_graph(model: FittedModel, data: Data | HeteroData) -> Dataset:
    """With the links that the fit's reader made, and only what it read."""
    paths, options = model.stack.plan.paths, model.table_options
    node_type = paths.node_type if paths else None
    if node_type is None and isinstance(data, HeteroData):
        raise TypeError(
            'The model was fitted on a Data, but got a HeteroData. Pass a '
            'graph of the same kind.'
        )
    how = node_type, paths is not None, bool(paths and paths.reads_times)
    dataset = Dataset.of(data, *how)
    if options and node_type is None:
        from bestow_pyg.tables import apply_links

        if (linked := apply_links(data, options)) is not data:
            dataset = replace(
                Dataset.of(linked, *how),
                masks=dataset.masks,
                num_rows=dataset.num_rows,
            )
    if paths and dataset.is_timed != paths.timed:
        raise ValueError(
            f'The model was fitted on rows '
            f'{"with" if paths.timed else "without"} '
            f'a time, and these are not. Pass data of the same form, for '
            f'example by reading it with like=model.table_options_.'
        )
    if paths and dataset.typed is None:
        raise ValueError(
            'The model was fitted with features or times on the edges, or '
            'columns that are known later, and data has none. Pass them too.'
        )
    return dataset
