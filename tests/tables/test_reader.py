import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import graphs
from benchmarks.interfaces.exports import export_european
from bestow_pyg import read_tables
from bestow_pyg.tables import TableWarning
from tests.tables.storing import stored

pytestmark = pytest.mark.filterwarnings(
    'error::bestow_pyg.tables.TableWarning'
)


def labelled(labels):
    return 'id,y\n' + ''.join(f'n{i},{y}\n' for i, y in enumerate(labels))


@pytest.mark.parametrize(
    ('labels', 'task', 'names', 'y'),
    [
        (['no', '', 'yes'], 'binary', ['no', 'yes'], [0, -1, 1]),
        (['1.0', 'NA', '0'], 'binary', ['0', '1'], [1, -1, 0]),
        ([10, 2, -2], 'multiclass', ['-2', '2', '10'], [2, 1, 0]),
        (['none', 'low', '#N/A'], 'binary', ['low', 'none'], [1, 0, -1]),
        (range(20), 'multiclass', [*map(str, range(20))], [*range(20)]),
        (range(21), 'regression', None, [*range(21)]),
        ([0.5, 2], 'regression', None, [0.5, 2]),
    ],
)
def test_target(read, labels, task, names, y):
    data = read(labelled(labels), target='Y')
    assert (data.task, getattr(data, 'class_names', None)) == (task, names)
    assert data.y.tolist() == y
    assert data.y.dtype == (torch.long if names else torch.float64)
    assert data.train_mask.tolist() == [value >= 0 for value in y]


def test_an_explicit_task_wins(read):
    data = read(labelled([1, 2]), target='y', task='regression')
    assert data.y.tolist() == [1.0, 2.0]
    data = read(labelled(range(30)), target='y', task='multiclass')
    assert len(data.class_names) == 30


def test_a_class_that_is_spelled_like_a_gap(read):
    assert read(labelled(['EU', 'NA']), target='y').class_names == ['EU', 'NA']


@pytest.mark.parametrize(
    ('text', 'options', 'message'),
    [
        ('id,price\na,1\n', {'target': 'prize'}, "Did you mean 'price'"),
        ('id,y\na,\nb,\n', {'target': 'y'}, 'empty in every row'),
        ('id,y\na,1\n', {'target': 'y', 'link_by': 'y'}, 'cannot be both'),
        ('id,y\na,x\n', {'target': 'y', 'task': 'regression'}, 'not a number'),
        (labelled('abc'), {'target': 'y', 'task': 'binary'}, 'has two'),
        ('id,y\na,1\n', {'task': 'ranking'}, "one of 'regression'"),
        ('id,y\na,1\n', {'column_types': {'y': 'int'}}, "one of 'number'"),
        ('id,y\na,1\n', {'drop': ['z']}, "no column 'z' to drop"),
        ('id,y\na,1\nb,2\n\na ,3\n', {}, "'a' more than once.*rows 2, 5"),
        ('1,2.5\n2,3.5\n', {}, 'names the columns'),
        (labelled([*range(30), *['tbd'] * 40]), {'target': 'y'}, 'unlabel'),
        (labelled([*range(30), *['big'] * 40]), {'target': 'y'}, 'y=number'),
        ('id,y\n,kg\nb,2\n', {}, 'row 2 has no id'),
        ('id,s\na,trian\n', {'split': 's'}, "row 2: 's' is 'trian'"),
        ('id,s,y\na,test,1\n', {'split': 's', 'target': 'y'}, 'no row'),
        ('id,y\na,1\n', {'splits': 'id,s0,s1\na,val,val\n'}, '--split'),
        ('id,y\na,1\n', {'splits': 'id,s\nb,val\n'}, 'node table lacks'),
    ],
)
def test_refusals(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ('text', 'ids'),
    [
        ('a,ID\n1,x\n2,y\n3,z\n', 'xyz'),
        ('store_id,CustomerId\n1,x\n1,y\n1,z\n', 'xyz'),
        ('name,paid\nx,1\ny,2\nz,3\n', 'xyz'),
        ('id\nx y\nz y\n', ['x y', 'z y']),
        ('lat,lon\n1.5,1\n2.5,2\n3.5,3\n', '123'),
    ],
)
def test_id_column(read, text, ids):
    assert read(text).node_id == [*ids]


def test_a_node_may_be_called_total(read):
    with pytest.warns(TableWarning, match='row 4 is read as data'):
        assert read('id,a\nBP,1\nEni,2\nTotal,9\n').num_nodes == 3


def test_splits(read):
    nodes = 'id,y\na,1\nb,0\nc,\nd,1\ne,0\n'
    splits = 'id,s0,s1\nd,val,Test\nc,val,train\nb,val,valid\na,val,train\n'
    inline = 'id,y,s1\na,1,train\nb,0,val\nc,,train\nd,1,test\ne,0,\n'
    for data in (
        read(nodes, splits=splits, split='s1', target='y'),
        read(inline, split='s1', target='y'),
    ):
        masks = data.train_mask, data.val_mask, data.test_mask
        assert [m.nonzero().ravel().tolist() for m in masks] == [[0], [1], [3]]
        assert data.table.shape == (5, 0)


def test_suspect_columns():
    rng = np.random.default_rng(0)
    price = rng.random(60)
    nodes = pd.DataFrame(
        {
            'id': range(60),
            'price': price,
            'dear': price > 0.5,
            'cents': (100 * price).round(2),
            'word': np.where(price > 0.5, 'high', 'low'),
            'account': [f'A{i}' for i in range(60)],
            'place': rng.permutation(60),
            'related': price + rng.normal(0, 0.1, 60),
            'income': rng.permutation(10**6)[:60],
        }
    )
    for target, copy in ('price', 'cents'), ('dear', 'word'):
        with pytest.warns(TableWarning) as caught:
            read_tables(nodes, target=target)
        assert [
            str(w.message).split(',')[0].split(':')[0] for w in caught
        ] == [
            f"'{copy}' all but gives the target away",
            "'account' looks like a second id",
            "'place' looks like a second id",
        ]


def test_a_later_file_is_read_like_the_first(read):
    first = read(
        'Key;zip;size;when;junk;y\na;01234;0,5;13/01/2024;1;no\n'
        'b;75001;2;14/01/2024;2;yes\n',
        target='y',
        drop='junk',
    )
    like = stored(first.table_options)
    later = read(
        'WHEN;new;Size;zip;key\n01/02/2024;x;1.500;75001;c\n', like=like
    )
    assert later.node_id == ['c']
    assert later.y is None
    assert later.table.to_dict('records') == [
        {'zip': '75001', 'size': 1500, 'when': pd.Timestamp('2024-02-01')}
    ]
    later = read('Key,zip,size,when,y\nc,,,,yes\nd,,,,\n', like=like)
    assert (later.y.tolist(), later.class_names) == ([1, -1], ['no', 'yes'])
    assert later.column_types == first.column_types
    with pytest.raises(ValueError, match="lacks 'size', 'when'"):
        read('Key,zip\nc,1\n', like=like)


def test_county_as_a_european_export(real_graphs, tmp_path):
    clean = graphs.load('county')
    paths = export_european(real_graphs / 'county', tmp_path)
    assert '18.110' in paths['nodes'].read_text('cp1252')
    data = read_tables(**paths, target='UnemploymentRate', split='split0')
    np.testing.assert_array_equal(data.table, clean.table)
    for key in ('y', 'edge_index', 'train_mask', 'val_mask', 'test_mask'):
        assert torch.equal(data[key], clean[key])
