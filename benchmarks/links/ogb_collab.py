"""Hits@50, time and peak memory on ogbl-collab, beside Adamic-Adar.

    python -m benchmarks.links.ogb_collab --root dataset

It downloads nothing. The fit reads the training years. The test pairs also see
the links of the validation year, which OGB allows on this graph.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from benchmarks import ogb_files, output
from benchmarks.links.missing import adamic_adar
from benchmarks.stopwatch import Stopwatch, peak_memory
from bestow_pyg import LinkEnsemble


def with_links(data: Data, part: dict[str, Tensor]) -> Data:
    ends = part['edge'].T
    return Data(
        data.x,
        torch.cat([data.edge_index, ends, ends.flip(0)], 1),
        edge_time=torch.cat([data.edge_time, part['year'].repeat(2)]),
        edge_weight=torch.cat([data.edge_weight, part['weight'].repeat(2)]),
    )


def measure(
    model: LinkEnsemble | None, data: Data, split: dict[str, dict]
) -> dict:
    """With no model, of Adamic-Adar."""
    evaluator = ogb_files.import_ogb('link').Evaluator('ogbl-collab')
    row: dict = {'method': 'LinkEnsemble' if model else 'Adamic-Adar'}
    seen = {'valid': data, 'test': with_links(data, split['valid'])}
    watch = Stopwatch()
    with peak_memory(row, torch.device('cpu')):
        if model:
            model.fit(data)
        for name, graph in seen.items():
            part = split[name]
            pairs = torch.cat([part['edge'], part['edge_neg']]).T
            if model:
                scores = model.score_pairs(pairs, graph, part['year'].min())
            else:
                scores = torch.from_numpy(adamic_adar(graph, pairs))
            true, false = scores.tensor_split([len(part['edge'])])
            given = {'y_pred_pos': true, 'y_pred_neg': false}
            row[name] = evaluator.eval(given)['hits@50']
    return row | {'CPU s': watch.read()['cpu_seconds']}


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--root', type=Path, default=Path('dataset'), help="ogb's root")
    add('--preset', default='default')
    add('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    try:
        data, split = ogb_files.load_collab(args.root)
    except FileNotFoundError as error:
        parser.error(str(error))
    models = LinkEnsemble(args.preset, device='cpu'), None
    table = pd.DataFrame([measure(model, data, split) for model in models])
    output.write_table(table, args.out / 'ogb_link_ogbl-collab.md')
    return table


if __name__ == '__main__':
    main()
