import pytest

from benchmarks import synthetic
from benchmarks.scale import graphs
from tests import miniatures, toys


def test_the_generated_papers_have_ogbs_proportions():
    data = synthetic.generate_task('papers100M', 1e-4)
    masks = data.train_mask, data.val_mask, data.test_mask
    assert (data.num_nodes, data.num_edges) == (11_106, 161_569)
    assert [int(mask.sum()) for mask in masks] == [121, 13, 21]
    assert (data.y >= 0).equal(sum(masks).bool())


@pytest.mark.filterwarnings('ignore::UserWarning')
def test_a_limit_moves_arrays_to_the_disk_and_keeps_the_answer(
    tmp_path, monkeypatch
):
    miniatures.shrink_presets(monkeypatch, learners=(toys.NET,))
    monkeypatch.setattr(graphs, '_in_a_fresh_process', lambda f, *x: f(*x))
    monkeypatch.setattr(graphs.torch, 'set_num_threads', lambda count: None)
    options = f'--scale 0.002 --work-dir {tmp_path} --out {tmp_path}'.split()
    table = graphs.main([*options, '--runs', 'products', 'products-3GiB'])
    assert table['answer'].nunique() == 1
    assert table['disk GiB'][0] == 0 < table['disk GiB'][1]
    assert table['explain GiB'].notna().tolist() == [False, True]
    assert table['accuracy'][0] > 2 / 47
    assert [x.name for x in tmp_path.iterdir()] == ['scale_graphs.md']
