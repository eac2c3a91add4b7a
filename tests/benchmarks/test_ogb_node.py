import gzip

import pytest
import torch
from torch_geometric.data import HeteroData

from benchmarks import ogb_files, ogb_node
from tests import miniatures, toys

GRAPH = toys.graph('multiclass')


@pytest.mark.parametrize(('name', 'ways'), [('arxiv', 1), ('products', 2)])
def test_ogbs_files_load_from_raw_and_from_its_cache(tmp_path, name, ways):
    miniatures.write_ogb(GRAPH, tmp_path, name)
    for _ in range(2):
        data = ogb_files.load(name, tmp_path)
        assert data.num_edges == ways * GRAPH.num_edges
        for key in ('x', 'y', 'train_mask', 'val_mask', 'test_mask'):
            torch.testing.assert_close(data[key], GRAPH[key])


@pytest.mark.parametrize('file', ['RELEASE_v1.txt', 'raw/edge.csv.gz'])
def test_a_partial_folder_is_refused_and_kept(tmp_path, capsys, file):
    folder = miniatures.write_ogb(GRAPH, tmp_path, 'arxiv')
    (folder / file).unlink()
    with pytest.raises(SystemExit):
        ogb_node.main(['--root', str(tmp_path)])
    assert f'lacks {file}' in capsys.readouterr().err
    assert (folder / 'raw/node-feat.csv.gz').exists()


def small_papers():
    data = toys.graph('multiclass', 402)
    data.y[300:] = -1
    for mask in data.train_mask, data.val_mask, data.test_mask:
        mask[300:] = False
    return data


def test_papers100m_is_mapped_as_ogbs_own_loader_reads_it(tmp_path):
    written = small_papers()
    miniatures.write_ogb_binary(written, tmp_path)
    own = ogb_files.import_ogb().NodePropPredDataset(
        'ogbn-papers100M', tmp_path
    )
    graph, labels = own[0]
    for _ in range(2):
        data = ogb_files.load('papers100M', tmp_path)
        torch.testing.assert_close(data.to_dict(), written.to_dict())
    assert (data.x.numpy() == graph['node_feat']).all()
    assert (data.edge_index.numpy() == graph['edge_index']).all()
    assert (data.y[:300].numpy() == labels[:300, 0]).all()
    assert data.val_mask[own.get_idx_split()['valid']].all()


def test_papers100m_runs_within_a_memory_limit(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch, learners=('linear',))
    miniatures.write_ogb_binary(small_papers(), tmp_path)
    options = f'--graph papers100M --root {tmp_path} --out {tmp_path}'.split()
    table = ogb_node.main([*options, '--memory-limit', '100kB'])
    assert table['test'][0] > 0.85


def small_mag(size=200):
    """An author's papers share a venue, and nothing else tells of it."""
    generator, papers = torch.Generator().manual_seed(0), torch.arange(size)
    part = torch.randperm(size, generator=generator) % 4
    data = HeteroData(
        paper={
            'x': torch.randn(size, 3, generator=generator),
            'y': papers % 4,
            'num_nodes': size,
            'train_mask': part < 2,
            'val_mask': part == 2,
            'test_mask': part == 3,
        },
        author={'num_nodes': 20},
        institution={'num_nodes': 3},
        field_of_study={'num_nodes': 7},
    )
    cited = torch.randperm(size, generator=generator)
    authors = torch.arange(20)
    for triplet, ends in {
        ('author', 'writes', 'paper'): (papers % 20, papers),
        ('author', 'affiliated_with', 'institution'): (authors, authors % 3),
        ('paper', 'cites', 'paper'): (papers, cited),
        ('paper', 'has_topic', 'field_of_study'): (papers, cited % 7),
    }.items():
        data[triplet].edge_index = torch.stack(ends)
    return data


def test_mag_loads_with_its_types_and_without_its_years(tmp_path):
    written = small_mag()
    miniatures.write_ogb_mag(written, tmp_path)
    for _ in range(2):
        data = ogb_files.load('mag', tmp_path)
        torch.testing.assert_close(data.to_dict(), written.to_dict())


def test_mags_papers_are_predicted_through_their_authors(
    tmp_path, monkeypatch
):
    miniatures.shrink_presets(monkeypatch, learners=('linear',))
    miniatures.write_ogb_mag(small_mag(), tmp_path)
    options = f'--graph mag --root {tmp_path} --out {tmp_path}'.split()
    table = ogb_node.main(options)
    assert list(table['method']) == ['default']
    assert table['test'][0] > 0.9


@pytest.mark.parametrize(
    ('options', 'message'),
    [([], 'lacks RELEASE_v2.txt'), (['--synthetic'], 'its real files')],
)
def test_mag_needs_its_files(tmp_path, capsys, options, message):
    with pytest.raises(SystemExit):
        ogb_node.main(['--graph', 'mag', '--root', str(tmp_path), *options])
    assert message in capsys.readouterr().err


def test_the_evaluator_gives_the_share_that_is_right():
    y, prediction = torch.tensor([[0, 1, 2, 2], [0, 1, 1, 2]])
    assert ogb_files.accuracy('products', y, prediction) == 0.75


def test_raw_text_reaches_the_stack(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch, learners=('linear', 'text'))
    blank = GRAPH.clone()
    blank.x, blank.edge_index = GRAPH.x[:, 1:], GRAPH.edge_index[:, :3]
    folder = miniatures.write_ogb(blank, tmp_path, 'arxiv')
    ids = ''.join(f'{node},{node + 7}\n' for node in range(GRAPH.num_nodes))
    (folder / 'mapping').mkdir()
    (folder / 'mapping/nodeidx2paperid.csv.gz').write_bytes(
        gzip.compress(f'node idx,paper id\n{ids}'.encode())
    )
    texts = enumerate(toys.texts(GRAPH.y), 7)
    path = tmp_path / 'titleabs.tsv'
    path.write_text(''.join(f'{key}\tOn\t{text}\n' for key, text in texts))
    options = f'--methods paper --root {tmp_path} --out {tmp_path}'.split()
    assert ogb_node.main([*options, '--text', str(path)])['test'][0] > 0.9


@pytest.mark.slow
def test_tiny_run_writes_a_table_and_a_plot(tmp_path, monkeypatch):
    pytest.importorskip('ogb')
    miniatures.shrink_presets(monkeypatch, smoothed_features=False)
    options = ['--tiny', '--out', str(tmp_path)]
    table = ogb_node.main(options)
    assert list(table['method']) == ['default', 'paper', 'MLP + C&S']
    assert table['test'].gt(0.1).all()  # Chance is 1 in 40.
    phases = table[[f'{phase} s' for phase in ogb_node.PHASES]].sum(axis=1)
    assert phases.between(0, table['wall s'], inclusive='right').all()
    assert table['peak GiB'].ge(table['input GiB']).all()
    assert 'MLP + C&S' in next(tmp_path.glob('*.md')).read_text()
    assert next(tmp_path.glob('*.png')).stat().st_size > 0


def test_the_peer_predicts_on_a_gpu(gpu):
    prediction, _ = ogb_node.predict('mlp', 'arxiv', GRAPH, gpu)
    assert (prediction == GRAPH.y)[GRAPH.test_mask].float().mean() > 0.9


def test_nothing_is_fitted_to_the_validation_labels():
    for graph in ('arxiv', 'products', 'mag'):
        assert not ogb_node.make_preset('default', graph).calibration
