"""The CUDA tests and the two GPU figures, in one table, within eight minutes.

    python -m benchmarks.gpu_check

It downloads nothing, and needs neither lightgbm nor ogb. Each part runs in its
own process, so that a crash or a hang costs only that part's rows.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import ogb_node, output, propagation, synthetic
from bestow_pyg import EnergyPropagation
from bestow_pyg.sparse.backends import choose_stepper

SECONDS, MEASURING_SECONDS, GRACE_SECONDS = 450, 210, 10
STEP, HALF_STEP = 'a step over cuSPARSE, float32', 'the same, float16'
FIT, TESTS = "the default fit at products' size", 'the CUDA tests'
GOALS = {TESTS: 'all pass', STEP: '1.5x', HALF_STEP: '2.5x', FIT: '60 s'}
ROOT = Path(__file__).parent.parent

# What was checked, what was found, and whether that meets its goal.
Row = tuple[str, str, bool]


def time_steps(data: Data, device: torch.device) -> Iterator[Row]:
    edge_index, size = data.edge_index.to(device), data.num_nodes
    ready = propagation.ready_matrix(edge_index, size)
    peer = propagation.make_methods(edge_index, ready)['addmm, int32 CSR']
    ours = EnergyPropagation(
        propagation.STEPS,
        lam=1 - propagation.ALPHA,
        add_self_loops=True,
        cached=True,
    )
    x = torch.randn(size, 47, device=device)
    timer, expected = (
        propagation.Timer(device, time.perf_counter, 0.2),
        peer(x),
    )
    for name, given, goal in (STEP, x, 1.5), (HALF_STEP, x.half(), 2.5):
        result = ours(given, edge_index)[::97].float()
        torch.testing.assert_close(result, expected[::97], rtol=0, atol=2e-2)
        calls = {
            'peer': partial(peer, x),
            'ours': partial(ours, given, edge_index),
        }
        best = timer.best(calls) / propagation.STEPS
        speed, stepper = (
            best['peer'] / best['ours'],
            choose_stepper('auto', given),
        )
        found = f'{speed:.2f}x, {best["ours"]:.3g} ms by {stepper.__name__}'
        yield name, found, bool(speed >= goal)


def time_fit(data: Data, device: torch.device) -> Iterator[Row]:
    memory, start = {}, time.perf_counter()
    with propagation.peak_memory(memory, device):
        prediction, _ = ogb_node.predict('default', 'products', data, device)
    seconds = time.perf_counter() - start
    accuracy = (prediction == data.y)[data.test_mask].float().mean()
    found = (
        f'{seconds:.0f} s, {memory["peak MiB"] / 2**10:.1f} GiB, '
        f'test accuracy {accuracy:.3f}'
    )
    yield FIT, found, seconds <= 60


def measure(device: torch.device, scale: float, path: Path) -> None:
    """Writes each row as it comes, as the process may be stopped."""
    data = synthetic.generate_task('products', scale)
    with (
        path.open('w', buffering=1) as file,
        ogb_node.scaled_size_rules(scale),
    ):
        for rows, names in (time_steps, [STEP, HALF_STEP]), (time_fit, [FIT]):
            try:
                for row in rows(data, device):
                    names.remove(row[0])
                    print(json.dumps(row), file=file)
            except Exception as error:
                found = f'{type(error).__name__}: {error}'.split('\n')[0][:200]
                print(json.dumps([names[0], found, False]), file=file)


def files_to_collect() -> list[Path]:
    """The others hold no CUDA case, and may need packages that are missing."""
    words = re.compile(r'mark\.cuda|[( ]device[,)\n]')
    paths = sorted(ROOT.glob('tests/**/test_*.py'))
    return [path for path in paths if words.search(path.read_text())]


def read_tests(path: Path) -> Iterator[Row]:
    """From pytest's JUnit report. A file that cannot be imported is named."""
    passed, skipped, failed, unread = 0, 0, [], []
    for case in ElementTree.parse(path).iter('testcase'):
        tags = {child.tag for child in case}
        if not case.get('classname'):
            unread += [case.get('name', '')] * ('error' in tags)
        elif tags & {'failure', 'error'}:
            file = case.get('classname', '').rpartition('.')[2]
            failed.append(f'{file}::{case.get("name")}')
        else:
            skipped += 'skipped' in tags
            passed += 'skipped' not in tags
    found = f'{passed} passed, {skipped} skipped, {len(failed)} failed'
    yield TESTS, ', '.join([found, *failed[:5]]), bool(passed and not failed)
    if unread:
        yield 'test files that did not import', ', '.join(unread), False


def run_for(seconds: float, *arguments: object) -> bool:
    """Runs Python, and says whether it ended in time."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr) as process:
        try:
            process.wait(seconds - GRACE_SECONDS)
            return True
        except subprocess.TimeoutExpired:
            # Interrupted, pytest still reports the tests that have run.
            process.send_signal(signal.SIGINT)
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    return False


def tabulate(rows: list[Row]) -> pd.DataFrame:
    found = dict.fromkeys(GOALS, ('did not finish', False))
    found |= {name: (text, holds) for name, text, holds in rows}
    return pd.DataFrame(
        [
            (name, text, GOALS.get(name, 'none'), 'yes' if holds else 'no')
            for name, (text, holds) in found.items()
        ],
        columns=['check', 'found', 'goal', 'met'],
    )


def check(scale: float, folder: Path) -> pd.DataFrame:
    end = time.monotonic() + SECONDS
    figures, report = folder / 'figures.jsonl', folder / 'tests.xml'
    figures.touch()
    options = '--scale', scale, '--measure', figures
    run_for(MEASURING_SECONDS, '-m', 'benchmarks.gpu_check', *options)
    rows = [*map(json.loads, figures.read_text().splitlines())]
    options = (
        *files_to_collect(),
        '--continue-on-collection-errors',
        f'--junitxml={report}',
    )
    ended = run_for(
        end - time.monotonic(), '-m', 'pytest', '-q', '-m', 'cuda', *options
    )
    for name, found, holds in read_tests(report) if report.exists() else ():
        cut = name == TESTS and not ended
        rows.append((name, found + ', then out of time' * cut, holds > cut))
    return tabulate(rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--scale', type=float, default=1.0, help='of the generated graph')
    add('--out', type=Path, default=output.RESULTS)
    add('--measure', type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    if not torch.cuda.is_available():
        parser.error(f'torch {torch.__version__} finds no CUDA device')
    if args.measure:
        return measure(torch.device('cuda'), args.scale, args.measure)
    with tempfile.TemporaryDirectory() as folder:
        table = check(args.scale, Path(folder))
    output.write_table(table, args.out / 'gpu_check.md', 'cuda')
    sys.exit(int(table['met'][0] != 'yes'))


if __name__ == '__main__':
    main()
