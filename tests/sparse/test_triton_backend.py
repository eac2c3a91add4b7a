"""The GPU kernel: on CUDA, in Triton's interpreter, and compiled."""

import multiprocessing
import os
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from bestow_pyg import EnergyPropagation, sparse
from bestow_pyg.sparse import Adjacency, Operator, adjacency, backends

triton = pytest.importorskip('triton')

from bestow_pyg.sparse import triton_backend, triton_kernels  # noqa: E402

INTERPRETED = os.environ.get('TRITON_INTERPRET') == '1'
DEVICE = torch.device('cpu' if INTERPRETED else 'cuda')


def graph_with_hubs(device):
    """With segments of 7: two hubs, a full row, short rows, an empty one."""
    generator = torch.Generator().manual_seed(0)
    lengths = torch.tensor([2, 60, 0, 8, 7, *[1, 2, 4] * 7])
    target = torch.repeat_interleave(lengths)
    source = torch.randint(26, target.shape, generator=generator)
    weight = torch.rand(target.shape, generator=generator)
    return torch.stack([source, target]).to(device), weight.to(device)


def values(width):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(26, width, generator=generator).to(DEVICE)


@pytest.mark.cuda
@pytest.mark.skipif(
    not (INTERPRETED or torch.cuda.is_available()),
    reason='needs CUDA; test_in_the_interpreter runs these without it',
)
class TestKernel:
    @pytest.fixture(autouse=True)
    def short_segments(self, monkeypatch):
        # The interpreter takes milliseconds an entry, so hubs are small.
        monkeypatch.setattr(triton_backend, '_MIN_SEGMENT', 4)

    @pytest.mark.parametrize(
        ('width', 'dtype', 'normalization', 'weighted'),
        [
            (1, torch.float32, 'rw', False),
            (47, torch.float32, 'sym', True),
            (3, torch.float64, None, True),
            (130, torch.float16, 'sym', False),
            (8, torch.bfloat16, 'rw', True),
        ],
    )
    def test_it_matches_torch(self, width, dtype, normalization, weighted):
        edge_index, weight = graph_with_hubs(DEVICE)
        inputs = (
            values(width).to(dtype),
            edge_index,
            weight if weighted else None,
        )
        found, expected = (
            EnergyPropagation(1, normalization=normalization, backend=name)(
                *inputs
            )
            for name in ('triton', 'torch')
        )
        assert_close(found, expected)

    def test_both_passes_on_renumbered_nodes(self, monkeypatch):
        monkeypatch.setattr(adjacency, '_MIN_RENUMBERED_NODES', 0)
        x, graph = values(8).requires_grad_(), graph_with_hubs(DEVICE)
        conv = EnergyPropagation(2, cached=True, backend='triton')
        with torch.device('meta'):
            out = conv(x, *graph)
        assert conv._cache.adjacency.renumbered is not None
        outs = out, EnergyPropagation(2, backend='torch')(x, *graph)
        assert_close(*outs)
        assert_close(*(torch.autograd.grad(y, x, x) for y in outs))

    def test_half_storage_sums_in_float32(self):
        edge_index, _ = graph_with_hubs(DEVICE)
        matrix = Adjacency.from_adj(edge_index, None, 26)
        x = torch.full((26, 1), 60_000, dtype=torch.float16, device=DEVICE)
        mean = Operator(matrix, 1 / 60, 1.0, 0.0, 0.0, 'triton').run(x, 1)
        assert mean[1].item() == 60_000


def run_interpreted():
    """Triton reads the switch on import, so this imports it again."""
    os.environ['TRITON_INTERPRET'] = '1'
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    for name in list(sys.modules):
        if 'triton' in name and not name.startswith(('torch', 'triton._C')):
            del sys.modules[name]
    del sparse.triton_backend, sparse.triton_kernels
    options = ['-q', '-p', 'no:cacheprovider', '-p', 'no:unraisableexception']
    sys.exit(pytest.main([*options, f'{__file__}::TestKernel']))


@pytest.mark.skipif(torch.cuda.is_available(), reason='they ran on CUDA')
@pytest.mark.skipif(
    triton.__version__.startswith('3.6.')
    and np.lib.NumpyVersion(np.__version__) >= '2.4.0',
    reason="Triton 3.6's interpreter fails under NumPy 2.4",
)
@pytest.mark.filterwarnings('ignore:.*fork')
def test_in_the_interpreter(capfd):
    """A fork spares the seconds that importing torch and PyG would take."""
    child = multiprocessing.get_context('fork').Process(target=run_interpreted)
    child.start()
    child.join(120)
    child.kill()
    output = ''.join(capfd.readouterr())
    assert child.exitcode == 0, output
    assert 'passed' in output
    assert 'skipped' not in output


def test_no_program_gets_a_long_row():
    lengths = torch.tensor([0, 3, 1_000_000, 1000, 1001, 0])
    schedule = triton_backend.make_schedule(lengths.cumsum(0).int())
    assert schedule.rows.tolist() == [1, 2, 0, 3, 4]
    assert schedule.entries[1].tolist() == [0, 1000, 3, 0, 0]
    assert schedule.parts[1].tolist() == [1000, 0, 0, 2, 0]
    assert schedule.segments[1].tolist() == [1000] * 1001 + [1]


@pytest.mark.skipif(INTERPRETED, reason='the interpreter compiles nothing')
@pytest.mark.parametrize(
    ('name', 'capability', 'storage', 'plain'),
    [
        ('step', 75, 'fp16', True),
        ('step', 90, 'fp32', False),
        ('sum_segments', 75, 'fp32', False),
        ('sum_segments', 90, 'bf16', True),
    ],
)
def test_it_compiles_to_vector_loads(
    name, capability, storage, plain, tmp_path, monkeypatch
):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv('TRITON_CACHE_DIR', str(tmp_path))
    kernel = getattr(triton_kernels, name)
    constants = triton_backend.tile_shape(48, 4 if storage == 'fp32' else 2)
    constants |= {'weight': None, 'q': None} if plain else {}
    kinds = {'count': 'i32'}
    kinds |= dict.fromkeys(
        ['rows', 'entries', 'parts', 'segments', 'col'], '*i32'
    )
    kinds |= dict.fromkeys(['x', 'y', 'out'], f'*{storage}')
    kinds |= dict.fromkeys(constants, 'constexpr')
    signature = {arg: kinds.get(arg, '*fp32') for arg in kernel.arg_names}
    aligned = {
        (index,): [['tt.divisibility', 16]]
        for index, kind in enumerate(signature.values())
        if kind.startswith('*')
    }
    source = ASTSource(kernel, signature, constants, aligned)
    built = triton.compile(source, target=GPUTarget('cuda', capability, 32))
    assert built.asm['cubin'].startswith(b'\x7fELF')
    assert f'.target sm_{capability}' in built.asm['ptx']
    assert 'ld.global.v4' in built.asm['ptx']


@pytest.mark.parametrize(
    ('outcome', 'wins'),
    [('faster', True), ('slower', False), ('wrong', False), ('broken', False)],
)
def test_auto_takes_a_kernel_that_is_right_and_faster(
    outcome, wins, monkeypatch, recwarn
):
    timed, calls = backends._timed, []

    def stand_in(backend, step, x):
        calls.append(backend)
        result, _ = timed('torch', step, x)
        if backend == 'torch':
            return result, 1.0
        if outcome == 'broken':
            raise RuntimeError('no compiler')
        return result + (
            outcome == 'wrong'
        ), 2.0 if outcome == 'slower' else 0.5

    monkeypatch.setattr(backends, '_timed', stand_in)
    monkeypatch.setattr(backends, '_TRIAL_NODES', 50)
    backends.triton_speed.cache_clear()
    trial = torch.device('cpu'), torch.float32
    assert [backends.triton_wins(*trial) for _ in range(2)] == [wins, wins]
    assert backends.triton_works(*trial) == (outcome in ('faster', 'slower'))
    backends.triton_speed.cache_clear()
    assert calls == ['torch', 'triton']
    warned = any('failed its check' in str(w.message) for w in recwarn)
    assert warned == (outcome in ('wrong', 'broken'))


@pytest.mark.skipif(INTERPRETED, reason='the interpreter takes CPU tensors')
def test_it_says_that_it_needs_cuda():
    edge_index, _ = graph_with_hubs('cpu')
    with pytest.raises(ValueError, match='runs on CUDA'):
        EnergyPropagation(backend='triton')(torch.ones(26, 1), edge_index)
