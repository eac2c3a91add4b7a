"""Accuracy, time by phase and peak memory on OGB's node benchmarks.

    python -m benchmarks.ogb_node --graph arxiv --root dataset [--device cuda]
    python -m benchmarks.ogb_node --graph mag --root dataset
    python -m benchmarks.ogb_node --graph papers100M --memory-limit 48GiB
    python -m benchmarks.ogb_node --graph products --synthetic [--scale 0.1]

It downloads nothing. Validation labels choose among models, and are no input.
"""

import argparse
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from benchmarks import ogb_files, output, synthetic
from benchmarks.peers import ogb_mlp
from benchmarks.stopwatch import Stopwatch, peak_memory, private_bytes
from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.sizes import SIZES, override_sizes
from bestow_pyg.stacking.runtime.deadline import Deadline

METHODS = {'default': 'default', 'paper': 'paper', 'mlp': 'MLP + C&S'}
PHASES = ['preparing', 'layers', 'selection', 'prediction']
PAPER_LAM = {'arxiv': 0.95, 'products': 0.97}
PAPER_STEPS = (0, 1, 3, 5, 7, 9)
TINY_NODES = 300
_SCALED_SIZES = (
    'max_tree_cells',
    'max_screened_nodes',
    'large_cells',
    'propagated_cells',
)


def make_preset(method: str, graph: str) -> Preset:
    # OGB's rules forbid a gradient search on the validation labels.
    preset = replace(Preset.named(method), calibration=False)
    if method == 'paper':
        preset = replace(preset, lam=PAPER_LAM[graph], keep_steps=PAPER_STEPS)
    return preset


def scaled_size_rules(scale: float) -> AbstractContextManager[None]:
    """Gives a scaled graph the full one's plan, so that the two compare."""
    return override_sizes(
        **{name: round(getattr(SIZES, name) * scale) for name in _SCALED_SIZES}
    )


def predict(
    method: str,
    graph: str,
    data: Data | HeteroData,
    device: torch.device,
    **options: Any,
) -> tuple[Tensor, dict[str, float]]:
    """The class of each node that is scored, and each phase's seconds."""
    if method == 'mlp':
        clock = Deadline(None)
        return ogb_mlp.predict(data, device, clock.lap), clock.laps
    model = StackedEnsemble(
        preset=make_preset(method, graph), device=device, **options
    )
    model.fit(data)
    if model.failures_:
        raise RuntimeError(f'Part of the stack failed: {model.failures_}')
    rows = ogb_files.predicted(data)
    classes, scored = (
        torch.full_like(rows.y, -1),
        rows.val_mask | rows.test_mask,
    )
    classes[scored] = model.predict(mask=scored)
    return classes, model.fitted_.summary.phase_seconds


def measure(
    method: str,
    graph: str,
    data: Data | HeteroData,
    device: torch.device,
    **options: Any,
) -> dict:
    resident = private_bytes() * (device.type == 'cpu')
    memory: dict[str, int] = {}
    watch = Stopwatch()
    with peak_memory(memory, device):
        prediction, phases = predict(method, graph, data, device, **options)
    seconds, rows = watch.read(), ogb_files.predicted(data)

    def accuracy(mask: Tensor) -> float:
        return ogb_files.accuracy(graph, rows.y[mask], prediction[mask])

    return {
        'method': METHODS[method],
        'validation': accuracy(rows.val_mask),
        'test': accuracy(rows.test_mask),
        **{f'{phase} s': phases.get(phase, 0.0) for phase in PHASES},
        'wall s': seconds['wall_seconds'],
        'CPU s': seconds['cpu_seconds'],
        'input GiB': resident / 2**30,
        'peak GiB': resident / 2**30 + memory['peak MiB'] / 2**10,
    }


def load(args: argparse.Namespace) -> Data | HeteroData:
    if args.synthetic:
        return synthetic.generate_task(args.graph, args.scale)
    data = ogb_files.load(args.graph, args.root)
    if args.text:
        from benchmarks.ogb_text import attach_text

        folder = ogb_files.find_folder(args.graph, args.root)
        attach_text(data, f'ogbn-{args.graph}', folder, args.text)
    return data


def plot(table: pd.DataFrame, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    table = table.set_index('method').rename_axis(None)[::-1]
    figure = Figure(figsize=(11, 2.6), layout='constrained')
    figure.suptitle(title)
    accuracy, time, memory = figure.subplots(1, 3, sharey=True)
    table['test'].plot.barh(ax=accuracy, xlabel='test accuracy', xlim=(0, 1))
    accuracy.bar_label(accuracy.containers[0], fmt='%.3f', padding=3)
    phases = table[[f'{phase} s' for phase in PHASES]].set_axis(PHASES, axis=1)
    phases.plot.barh(ax=time, stacked=True, xlabel='seconds', legend=False)
    table['peak GiB'].plot.barh(ax=memory, xlabel='peak memory, GiB')
    figure.legend(
        *time.get_legend_handles_labels(), loc='outside lower center', ncols=4
    )
    figure.savefig(path, dpi=100)


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--graph', choices=[*synthetic.SIZES, 'mag'], default='arxiv')
    add('--methods', nargs='+', choices=METHODS, help='default: all')
    add('--root', type=Path, default=Path('dataset'), help="ogb's root")
    add('--text', type=Path, help='the raw text to join to the nodes')
    add('--synthetic', action='store_true', help='a generated stand-in')
    add('--scale', type=float, default=1.0, help='of the generated graph')
    add('--device', default='cpu')
    add('--memory-limit', help='such as 8GiB; by default what is free')
    add('--work-dir', type=Path, help='for what does not fit in memory')
    add('--out', type=Path, default=output.RESULTS)
    add('--tiny', action='store_true', help='a check that it runs')
    args = parser.parse_args(argv)
    is_typed = args.graph == 'mag'
    has_peers = args.graph in PAPER_LAM
    args.methods = args.methods or ([*METHODS] if has_peers else ['default'])
    if args.graph == 'papers100M' and (
        args.text or args.methods != ['default']
    ):
        parser.error('papers100M runs only the default method, with no text')
    if is_typed and (
        args.synthetic or args.tiny or args.text or args.methods != ['default']
    ):
        parser.error(
            'mag runs only the default method on its real files, with no text'
        )
    if args.tiny:
        args.synthetic = True
        # Few of papers100M's nodes have labels.
        size = TINY_NODES * (100 if args.graph == 'papers100M' else 1)
        args.scale = size / synthetic.SIZES[args.graph][0]
    if args.synthetic and args.text:
        parser.error('--text needs the real graph: a generated one has none')
    if args.scale != 1 and not args.synthetic:
        parser.error('--scale needs --synthetic')
    if not args.synthetic:
        try:
            ogb_files.find_folder(args.graph, args.root)
        except FileNotFoundError as error:
            parser.error(str(error))
    return args


def main(argv: list[str] | None = None) -> pd.DataFrame:
    args = parse(argv)
    ogb_files.import_ogb()  # A missing extra must not wait for the fit's end.
    data, device = load(args), torch.device(args.device)
    room = {'memory_limit': args.memory_limit, 'work_dir': args.work_dir}
    with scaled_size_rules(args.scale):
        rows = [
            measure(m, args.graph, data, device, **room) for m in args.methods
        ]
    table = pd.DataFrame(rows)
    name = f'ogbn-{args.graph}' + '-text' * bool(args.text)
    if args.synthetic:
        name = f'generated-{args.graph}-{args.scale:.2g}'
    path = args.out / f'ogb_node_{name}.md'
    output.write_table(table, path, args.device)
    plot(table, f'{name}: {data.num_nodes:,} nodes', path.with_suffix('.png'))
    return table


if __name__ == '__main__':
    main()
