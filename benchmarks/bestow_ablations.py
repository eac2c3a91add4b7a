"""The BestowGNN paper's ablations, with small learners, and label leakage.

    python -m benchmarks.bestow_ablations [--graphs county cora] [--splits 3]

Every run is ``Preset.named('paper')`` with the named settings replaced.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error
from sklearn.utils.extmath import randomized_svd
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import RandomNodeSplit

from benchmarks import graphs, output, synthetic
from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.learners import GNN, MLP, LightGBM

STEPS = (0, 1, 2, 4, 50)
SWEEPS = {
    'num_folds': (2, 3, 4),
    'num_layers': (1, 2, 3, 4),
    'lam': (1.0, 0.9, 0.8, 0.7),
}
LEAKS = {
    'no bagging': {'bagging': False},
    'bagging': {},
    'fold-consistent': {'fold_consistent': True},
}
TREES = LightGBM(learning_rate=0.2, num_rounds=50, patience=10)
NETWORK = MLP(hidden=(64,), learning_rate=0.02, num_epochs=12)
_COMPONENTS = 64


def load(name: str, split: int) -> Data:
    """A graph with few labels is split anew, in ogbn-arxiv's shares."""
    if name == 'tiny':
        data = synthetic.generate_task('arxiv', 0.002, seed=split)
        return Data(**{**data.to_dict(), 'x': data.x[:, :4], 'y': data.y % 2})
    data = graphs.load(name, split)
    if name in graphs.TABULAR:
        return data
    left, sizes, _ = randomized_svd(
        data.x.numpy(), _COMPONENTS, random_state=0
    )
    data.x = torch.from_numpy(left * sizes)
    with torch.random.fork_rng([]):
        torch.manual_seed(split)
        return RandomNodeSplit(num_val=0.18, num_test=0.28)(data)


def sage(in_channels: int, out_channels: int) -> GraphSAGE:
    return GraphSAGE(in_channels, 32, 2, out_channels, dropout=0.2)


def up_to(num_steps: int) -> tuple[int, ...]:
    return tuple(count for count in STEPS if count <= num_steps)


def settings(tiny: bool) -> Iterator[tuple[str, str, dict]]:
    """Each run's study, name and changes to the preset."""
    shown = slice(1, 2) if tiny else slice(None)
    gnn = GNN(sage, num_epochs=5 if tiny else 80)
    for bagging, suffix in ((True, ''), (False, ', no bagging')):
        for count in STEPS[shown]:
            changes = {'bagging': bagging, 'keep_steps': up_to(count)}
            yield f'steps{suffix}', str(count), changes
        changes = {'bagging': bagging, 'learners': (gnn,), 'num_layers': 1}
        yield 'baseline', f'GraphSAGE{suffix}', changes
    for study, values in SWEEPS.items():
        for value in values[shown]:
            yield study, str(value), {study: value}


def ablate(data: Data, seed: int, tiny: bool) -> Iterator[dict]:
    regression = data.y.is_floating_point()
    metric = root_mean_squared_error if regression else accuracy_score
    paper = replace(
        Preset.named('paper'), learners=(TREES if regression else NETWORK,)
    )
    for study, setting, changes in settings(tiny):
        scores = _scores(data, replace(paper, **changes), seed, metric)
        yield {'study': study, 'setting': setting, **scores}


def leak(data: Data, seed: int, tiny: bool) -> Iterator[dict]:
    """R2 on labels that are pure noise: a score well above 0 is a leak."""
    data, generator = data.clone(), torch.Generator().manual_seed(seed)
    data.y = torch.randn(data.num_nodes, generator=generator)
    data.task, data.class_names = 'regression', None
    # Unstopped trees learn the noise; a linear stacker adds none of its own.
    learners = (replace(TREES, patience=None),), ('linear',)
    paper = replace(Preset.named('paper'), learners=learners)
    for mode, changes in LEAKS.items():
        for count in STEPS[: 2 if tiny else -1]:
            preset = replace(paper, keep_steps=up_to(count), **changes)
            scores = _scores(data, preset, seed, r2_score)
            yield {'mode': mode, 'steps': count, **scores}


def _scores(data: Data, preset: Preset, seed: int, metric: Callable) -> dict:
    model = StackedEnsemble(preset=preset, random_state=seed, verbose=False)
    prediction = model.fit(data).predict()
    if model.failures_:
        raise RuntimeError(f'Part of the stack failed: {model.failures_}')
    return {
        part: metric(data.y[mask], prediction[mask])
        for part, mask in (
            ('train', data.train_mask),
            ('test', data.test_mask),
        )
    }


def summarise(rows: list[dict], keys: list[str]) -> pd.DataFrame:
    groups = pd.DataFrame(rows).groupby(keys, sort=False)
    table = groups[['train', 'test']].mean()
    return table.assign(**{'test sd': groups['test'].std()}).reset_index()


def plot(table: pd.DataFrame, graph: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3), layout='constrained')
    figure.suptitle(f'Random labels on {graph}')
    panels = figure.subplots(1, 2, sharey=True)
    for axes, part in zip(panels, ('train', 'test'), strict=True):
        bars = table.pivot(index='steps', columns='mode', values=part)
        bars[list(LEAKS)].plot.bar(ax=axes, rot=0, legend=part == 'test')
        axes.axhline(0, color='black', linewidth=0.6)
        axes.set(title=f'{part} nodes', ylabel='$R^2$')
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, graphs.TABULAR + graphs.FEW_LABELS
    add('--graphs', nargs='+', choices=names, default=['county', 'cora'])
    add('--splits', type=int, choices=range(1, 6), default=3)
    add('--out', type=Path, default=output.RESULTS)
    add('--tiny', action='store_true', help='a check that it runs')
    args = parser.parse_args(argv)
    if args.tiny:
        args.graphs, args.splits = ['tiny'], 1
    runs, leaks = [], []
    for name in args.graphs:
        for split in range(args.splits):
            data = load(name, split)
            rows = ablate(data, split, args.tiny)
            runs += [{'graph': name, **row} for row in rows]
            if name == args.graphs[0]:
                leaks += leak(data, split, args.tiny)
    ablations = summarise(runs, ['graph', 'study', 'setting'])
    leakage = summarise(leaks, ['mode', 'steps'])
    output.write_table(ablations, args.out / 'bestow_ablations.md')
    output.write_table(leakage, args.out / 'bestow_leakage.md')
    plot(leakage, args.graphs[0], args.out / 'bestow_leakage.png')
    return ablations, leakage


if __name__ == '__main__':
    main()
