import gzip
import json

import pytest
from torch_geometric.data import Data

from benchmarks.ogb_text import attach_text


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    text = ''.join(f'{line}\n' for line in lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == '.gz' else text)
    return path


@pytest.fixture
def arxiv(tmp_path):
    rows = ['node idx,paper id', '1,3007', '0,2999999999', '2,15', '3,8']
    write(tmp_path / 'mapping/nodeidx2paperid.csv.gz', rows)
    return tmp_path


def test_papers_are_joined_by_id_and_not_by_row(arxiv):
    lines = [
        'titleabs.tsv\tnot a paper\tat all',
        '15\t"an unpaired quote\tGödel',
        '77\tnot in the graph\tat all',
        '3007\tnull\tNA',
        '',
        '2999999999\tno abstract',
        '15\ta repeat\tof an id',
        '\t\t',
    ]
    data, path = Data(num_nodes=4), write(arxiv / 'titleabs.tsv.gz', lines)
    with pytest.warns(UserWarning, match='lacks 1 of the 4 nodes'):
        attach_text(data, 'ogbn-arxiv', arxiv, path)
    expected = ['no abstract', 'null\nNA', '"an unpaired quote\nGödel', '']
    assert data.text == expected


def test_products_are_joined_from_both_files(tmp_path):
    rows = ['node idx,asin', '0,0012', '1,B07', '2,0003']
    write(tmp_path / 'mapping/nodeidx2asin.csv.gz', rows)
    files = {
        'trn.json.gz': [('0003', 'Atlas\n', ''), ('0012', '1984', 'A novel')],
        'tst.json': [('B07', 'Kettle', None)],
    }
    for name, products in files.items():
        keys = 'uid', 'title', 'content'
        lines = [json.dumps(dict(zip(keys, x, strict=True))) for x in products]
        write(tmp_path / 'raw' / name, lines)
    data = Data(num_nodes=3)
    attach_text(data, 'ogbn-products', tmp_path, tmp_path / 'raw')
    assert data.text == ['1984\nA novel', 'Kettle', 'Atlas']
    with pytest.raises(FileNotFoundError, match=r'no trn\.json'):
        attach_text(data, 'ogbn-products', tmp_path, tmp_path)


@pytest.mark.parametrize(
    ('name', 'num_nodes', 'message'),
    [
        ('ogbn-arxiv', 4, 'lacks 3 of the 4 nodes'),
        ('ogbn-arxiv', 5, 'lists 4 nodes'),
        ('ogbn-proteins', 4, 'which have raw text'),
    ],
)
def test_other_text_is_refused(arxiv, name, num_nodes, message):
    path = write(arxiv / 'other.tsv', ['8\ta\tb', '9\tc\td'])
    with pytest.raises(ValueError, match=message):
        attach_text(Data(num_nodes=num_nodes), name, arxiv, path)
