"""What each ingredient of a preset is worth, and whether it is honest.

``ingredients`` turns one off at a time. ``honesty`` shuffles the labels, and
rewires the edges. ``signals`` turns the overlapping label signals off
together. All append to a CSV under ``--out``, so runs resume.
"""

import argparse
import copy
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from benchmarks import output
from benchmarks.accuracy import cases
from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.sizes import override_sizes
from bestow_pyg.stacking.presets import by_layer

SWITCHES = {
    'label signals': {'label_signals': False},
    'residual signals': {'residual_signals': False},
    'neighbourhood columns': {'neighbourhood_columns': False},
    'structural columns': {'structural_columns': False},
    'smoothed features': {'smoothed_features': False},
    'closed-form candidates': {'closed_form_candidates': False},
    'selection over all layers': {'select_all_layers': False},
    'calibration': {'calibration': False},
    'fold consistency': {'fold_consistent': False},
    'second layer': {'num_layers': 1},
}


STACKERS = 'label_attention', 'kriging'


def without_stacker(preset: Preset, name: str) -> Preset:
    layers = [
        tuple(learner for learner in layer if learner != name)
        for layer in by_layer(preset.learners)
    ]
    return replace(preset, learners=tuple(layers))


def scores(data: Data, metric: str, preset: Preset, **settings) -> dict:
    model = StackedEnsemble(
        preset=preset, metric=metric, verbose=False, **settings
    ).fit(data)
    test = model.evaluate(data, data.test_mask)[metric]
    return {'reported': model.score_, 'test': test}


def ingredients(data: Data, metric: str, preset: Preset) -> Iterator[dict]:
    presets = {'nothing': preset}
    presets |= {name: replace(preset, **off) for name, off in SWITCHES.items()}
    presets |= {name: without_stacker(preset, name) for name in STACKERS}
    return _compare(data, metric, presets)


def signals(data: Data, metric: str, preset: Preset) -> Iterator[dict]:
    fewer = replace(preset, affinity_signals=False)
    preset = replace(preset, affinity_signals=True)
    none = replace(fewer, label_signals=False, residual_signals=False)
    presets = {'nothing': preset, 'affinity signals': fewer, 'all three': none}
    return _compare(data, metric, presets)


def _compare(
    data: Data, metric: str, presets: dict[str, Preset]
) -> Iterator[dict]:
    # Bags whose inputs a switch leaves alone are fitted only once.
    with (
        tempfile.TemporaryDirectory() as folder,
        # A size rule would else turn affinity off on both sides of its test.
        override_sizes(min_learned_affinity_labels=sys.maxsize),
    ):
        for name, changed in presets.items():
            found = scores(data, metric, changed, checkpoint_dir=folder)
            yield {'without': name, **found}


def chance(y: Tensor, train: Tensor, scored: Tensor, metric: str) -> float:
    """The score of the same answer for every node."""
    if metric == 'rmse':
        return float((y[scored] - y[train].mean()).square().mean().sqrt())
    if metric == 'accuracy':
        return float(y[scored].bincount().max() / scored.sum())
    return 0.5


def honesty(data: Data, metric: str, preset: Preset) -> Iterator[dict]:
    generator = torch.Generator().manual_seed(0)

    def changed(**parts) -> Data:
        other = copy.copy(data)
        for name, part in parts.items():
            other[name] = part
        return other

    y = data.y[torch.randperm(data.num_nodes, generator=generator)]
    for case, val_mask in (('with', data.val_mask), ('without', None)):
        found = scores(changed(y=y, val_mask=val_mask), metric, preset)
        scored = data.train_mask if val_mask is None else val_mask
        yield {
            'case': f'shuffled labels, {case} validation',
            'chance': chance(y, data.train_mask, scored, metric),
            **found,
            'baseline': chance(y, data.train_mask, data.test_mask, metric),
        }

    source, target = data.edge_index
    order = torch.randperm(len(target), generator=generator)
    rewired = changed(edge_index=torch.stack([source, target[order]]))
    no_graph = changed(edge_index=data.edge_index[:, :0])
    baseline = scores(no_graph, metric, preset)['test']
    found = scores(rewired, metric, preset)
    yield {'case': 'rewired edges', **found, 'baseline': baseline}


STUDIES = {each.__name__: each for each in (ingredients, signals, honesty)}


def summarise(study: str, runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the splits."""
    key = 'case' if study == 'honesty' else 'without'
    runs = runs.drop_duplicates(['graph', 'split', key], keep='last')
    means = runs.drop(columns='split').groupby(['graph', key], sort=False)
    means = means.mean().reset_index()
    if study == 'honesty':
        return means
    cells = means['reported'].map('{:.4g}'.format)
    means['cell'] = cells + ' / ' + means['test'].map('{:.4g}'.format)
    table = means.pivot(index=key, columns='graph', values='cell')
    return table.reindex(means[key].unique()).reset_index()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('study', choices=STUDIES)
    parser.add_argument('--graphs', nargs='*', default=['county', 'avazu'])
    parser.add_argument('--splits', nargs='+', type=int, default=[0])
    parser.add_argument('--preset', default='default')
    parser.add_argument('--out', type=Path, default=output.RESULTS)
    parser.add_argument('--tiny', action='store_true')
    args = parser.parse_args(argv)
    preset = Preset.named(args.preset)
    if args.tiny:
        preset = replace(preset, learners=('linear',), num_folds=2)
    study = STUDIES[args.study]
    log = args.out / f'{args.study}.csv'
    args.out.mkdir(parents=True, exist_ok=True)
    for name, split, metric, data in cases(args):
        rows = [
            {'graph': name, 'split': split, **row}
            for row in study(data, metric, preset)
        ]
        pd.DataFrame(rows).to_csv(
            log, mode='a', header=not log.exists(), index=False
        )
    table = summarise(args.study, pd.read_csv(log))
    output.write_table(table, log.with_suffix('.md'))


if __name__ == '__main__':
    main()
