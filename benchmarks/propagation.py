"""Times the propagation layer beside its peers.

    python -m benchmarks.propagation [--graphs arxiv cora] [--device cuda]

Every method computes APPNP's result, which is checked. Methods take turns,
and each keeps its best time.
"""

import argparse
import math
import time
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.nn import APPNP
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks import graphs, output, synthetic
from benchmarks.peers.appnp_loops import (
    ALPHA,
    SCIPY,
    STEPS,
    Method,
    Ready,
    bare_loops,
    build_and_loop,
)
from benchmarks.stopwatch import Timer, peak_memory
from bestow_pyg import EnergyPropagation
from bestow_pyg.sparse import Adjacency

OURS, PEER = 'ours, cached', 'APPNP, CSR'
# These are given `edge_index` in each call, and are compared with each other.
UNCACHED = ('ours, uncached', 'APPNP, edge_index', 'bare loop, edge_index')
GENERATED = ('arxiv', 'products', 'molecules', 'sample', 'star')
# Past this many entries only ready matrices are timed, and only forward:
# per-edge messages and torch's transposes would need tens of GiB.
LARGE = 50_000_000


def load_edges(name: str, scale: float) -> tuple[Tensor, int]:
    """A graph without loops or repeats, and its node count."""
    if name in synthetic.SIZES:
        data = synthetic.generate(name, scale)
    elif name == 'molecules':
        data = synthetic.molecules(math.ceil(128 * scale))
    elif name == 'sample':
        whole, seeds = synthetic.generate('arxiv', scale), 1024 * scale
        data = synthetic.sample_neighbours(whole, math.ceil(seeds), [15, 10])
    elif name == 'star':
        leaves = torch.arange(1, round(200_000 * scale))
        edge_index = to_undirected(torch.stack([leaves, 0 * leaves]))
        return edge_index, len(leaves) + 1
    else:
        data = graphs.load(name)
        data.edge_index = to_undirected(remove_self_loops(data.edge_index)[0])
    return data.edge_index, data.num_nodes


def ready_matrix(edge_index: Tensor, size: int) -> Ready:
    """The CSR arrays of APPNP's matrix, loops and normalisation included."""
    loops = torch.arange(size, dtype=torch.int32, device=edge_index.device)
    looped = torch.cat([edge_index.int(), loops.expand(2, -1)], 1)
    matrix = Adjacency.simple(
        looped, None, size, directed=True, device=looped.device
    )
    scale = matrix.degree.rsqrt()
    value = scale.index_select(0, matrix.col)
    value *= scale.index_select(0, matrix.edges().target)
    return matrix.rowptr, matrix.col, value


def make_methods(edge_index: Tensor, ready: Ready) -> dict[str, Method]:
    rowptr, col, value = ready
    shape = (len(rowptr) - 1,) * 2
    csr = torch.sparse_csr_tensor(
        rowptr.long(), col.long(), value, shape, check_invariants=False
    )
    on_ready = APPNP(STEPS, ALPHA, normalize=False)

    def ours(**options: object) -> Method:
        conv = EnergyPropagation(
            STEPS, lam=1 - ALPHA, add_self_loops=True, **options
        )
        return partial(conv, edge_index=edge_index)

    methods = {
        PEER: partial(on_ready, edge_index=csr),
        **bare_loops(ready),
        OURS: ours(cached=True),
    }
    if edge_index.is_cuda and find_spec('triton'):
        cached = ours(cached=True, backend='triton')
        methods['ours, Triton'] = cached
        methods['ours, Triton, float16'] = lambda x: cached(x.half())
    if len(col) < LARGE:
        peers = APPNP(STEPS, ALPHA), build_and_loop
        uncached = ours(), *(partial(f, edge_index=edge_index) for f in peers)
        methods.update(zip(UNCACHED, uncached, strict=True))
    return methods


def measure(
    methods: dict[str, Method], x: Tensor, timer: Timer, backward: bool
) -> pd.DataFrame:
    """Each method's times, and its speed over the fastest comparable peer."""
    rows: dict[str, dict] = {name: {} for name in methods}
    expected = None
    for name, method in methods.items():
        with peak_memory(rows[name], x.device):
            first, result = timer.once(partial(method, x))
        rows[name]['first call ms'] = first
        tolerance = 2e-2 if result.dtype == torch.float16 else 1e-3
        result = result[::97].float().clone()
        expected = result if expected is None else expected
        torch.testing.assert_close(
            result, expected, rtol=tolerance, atol=tolerance
        )
    table = pd.DataFrame.from_dict(rows, orient='index')
    first = table['first call ms']
    # A peer builds nothing for later, so one long call says enough.
    calls = {
        name: partial(method, x)
        for name, method in methods.items()
        if name.startswith('ours') or first[name] < 10_000
    }
    table['forward ms'] = pd.concat([first, timer.best(calls)], axis=1).min(
        axis=1
    )
    if backward:
        leaf = x.detach().requires_grad_()

        def both(method: Method) -> tuple:
            y = method(leaf)
            return torch.autograd.grad(y, leaf, x.to(y.dtype))

        calls = {name: partial(both, each) for name, each in methods.items()}
        calls.pop(SCIPY, None)  # It has no gradient.
        table['with backward ms'] = timer.best(calls)
        table['speed-up with backward'] = _speed_up(table['with backward ms'])
    table['speed-up'] = _speed_up(table['forward ms'])
    return table.rename_axis('method').reset_index()


def _speed_up(times: pd.Series) -> pd.Series:
    peers = times.mask(times.index.str.startswith('ours'))
    return peers.groupby(times.index.isin(UNCACHED)).transform('min') / times


def bandwidth(timer: Timer, size: int) -> float:
    """Bytes a millisecond that a large copy reads and writes."""
    source, copy = torch.ones(2, size, device=timer.device)
    best = timer.best({'copy': partial(copy.copy_, source)})
    return 2 * source.nbytes / best['copy']


def compile_kernels(widths: list[int], device: torch.device) -> None:
    """Keeps compiling, which happens once a machine, out of first calls."""
    edge_index, size = load_edges('arxiv', 0.2)
    conv = EnergyPropagation(2, cached=True)
    for width in sorted(widths, reverse=True):
        x = torch.ones(size, width, device=device, requires_grad=True)
        conv(x, edge_index.to(device)).sum().backward()


def _is_chosen(name: str, args: argparse.Namespace) -> bool:
    if args.pair and name in UNCACHED:
        return False
    return not args.peers or name.startswith(('ours', *args.peers))


def run(args: argparse.Namespace) -> pd.DataFrame:
    device = torch.device(args.device)
    compile_kernels(args.widths, device)
    clock = time.thread_time if args.cpu_time else time.perf_counter
    timer = Timer(device, clock, args.seconds)
    speed = bandwidth(timer, max(round(2**26 * args.scale), 1))
    print(f'Memory bandwidth: {speed / 1e6:.1f} GB/s')
    tables = []
    for name in args.graphs:
        edge_index, size = load_edges(name, args.scale)
        edge_index, entries = edge_index.to(device), edge_index.size(1)
        ready = ready_matrix(edge_index, size)
        for width in args.widths:
            generator = torch.Generator(device).manual_seed(0)
            x = torch.randn(size, width, generator=generator, device=device)
            every = make_methods(edge_index, ready)
            methods = {k: every[k] for k in every if _is_chosen(k, args)}
            backward = entries < LARGE and not args.pair
            table = measure(methods, x, timer, backward)
            # An index and a row for each entry; Y, X and the result a node.
            moved = 4 * STEPS * (entries * (1 + width) + 3 * size * width)
            table['bandwidth %'] = 100 * moved / table['forward ms'] / speed
            table.insert(0, 'width', width)
            table.insert(0, 'graph', name)
            tables.append(table)
    return pd.concat(tables, ignore_index=True)


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    table = table[~table['method'].isin(UNCACHED)]
    names = table['graph'].unique()
    figure = Figure(figsize=(3 + 4 * len(names), 3.2), layout='constrained')
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    order = table['method'].unique()
    for axes, name in zip(panels, names, strict=True):
        rows = table[table['graph'] == name]
        bars = rows.pivot(index='width', columns='method', values='speed-up')
        bars.reindex(columns=order).plot.bar(
            ax=axes, title=name, rot=0, legend=False, width=0.85
        )
        axes.axhline(1, color='black', linewidth=0.6)
    panels[0].set_ylabel('forward speed over the fastest peer')
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc='outside right center'
    )
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*GENERATED, *graphs.FEW_LABELS, *graphs.TABULAR]
    add = parser.add_argument
    add('--graphs', nargs='+', choices=choices, default=['arxiv'])
    add('--widths', nargs='+', type=int, default=[1, 8, 40, 128])
    add('--scale', type=float, default=1.0, help='of the generated graphs')
    add('--seconds', type=float, default=1.5, help='of repeats a figure')
    add('--device', default='cpu')
    add(
        '--cpu-time',
        action='store_true',
        help='run on one thread and count its time, for a busy machine',
    )
    add('--pair', action='store_true', help='only forward, on ready matrices')
    add('--peers', nargs='+', help='only those whose names start so')
    add('--out', type=Path, default=output.RESULTS)
    add('--tiny', action='store_true', help='a check that it runs')
    args = parser.parse_args(argv)
    if args.cpu_time:
        if args.device != 'cpu':
            parser.error('--cpu-time cannot time another device')
        torch.set_num_threads(1)
    if args.tiny:
        args.graphs, args.widths = ['arxiv', 'star'], [1, 8]
        args.scale, args.seconds = 0.002, 0.0
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Sparse (CSR|invariant)')
        table = run(args)
    path = args.out / f'propagation_{"_".join(args.graphs)}.md'
    output.write_table(table, path, args.device)
    plot(table, path.with_suffix('.png'))
    return table


if __name__ == '__main__':
    main()
