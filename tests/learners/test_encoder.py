import pytest
import torch

from bestow_pyg.data.columns.blocks import GRAPH, Block
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners.common.encoder import Encoder


@pytest.mark.parametrize('scaled', [True, False])
@pytest.mark.parametrize('kept', [slice(None), slice(1), slice(3, 4)])
def test_a_few_rows_are_encoded_as_among_many(scaled, kept):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(500, 14, generator=generator)
    x[:, 1::3] = (2 * x[:, 1::3]).exp()
    x[:, 3] *= x[:, 3] > 0.5
    x[torch.rand(x.shape, generator=generator) < 0.002] = torch.nan
    codes = x[:, :2].abs().clamp(max=4).round()
    blocks = [
        Block('a', 'category', codes, levels=(5, 5)),
        Block('b', 'number', x[:, 2:6]),
        Block('c', 'category', codes.flip(0), levels=(5, 5)),
        Block('d', 'vector', x[:, 6:9].half(), GRAPH),
        Block('e', 'number', x[:, 9:], GRAPH),
    ][kept]
    rows = Rows(blocks, torch.arange(500))
    encoder = Encoder.fit(rows, scaled)
    apart = [encoder(rows.at(slice(i, i + 50))) for i in range(0, 500, 50)]
    torch.testing.assert_close(torch.cat(apart), encoder(rows))


def test_many_rows_of_a_skewed_column_get_its_normal_ranks():
    normal = torch.special.ndtri(torch.linspace(0.0001, 0.9999, 5000))
    rows = Rows(
        [Block('a', 'number', normal.exp()[:, None])], torch.arange(5000)
    )
    encoder = Encoder.fit(rows)
    found, inner = encoder(rows), normal.abs() < 2
    assert (found[:, 1] - normal)[inner].abs().max() < 0.05
    torch.testing.assert_close(encoder(rows.at(slice(900))), found[:900])
