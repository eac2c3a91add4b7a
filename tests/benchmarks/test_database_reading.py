from benchmarks import database_reading
from bestow_pyg import read_database
from bestow_pyg.datasets import generate_shop


def test_the_peer_does_the_same_work(tmp_path):
    shop = generate_shop(40)
    for name, frame in shop.items():
        frame.to_parquet(tmp_path / f'{name}.parquet')
    edges = read_database(tmp_path).edge_index_dict
    peer = database_reading.read_with_pandas(tmp_path)
    assert {k: v[1].tolist() for k, v in edges.items()} == {
        k: v.tolist() for k, v in peer.items()
    }
    labels = database_reading.label(shop['orders']).dropna()
    assert (
        labels.set_index(['ordered_at', 'customer_id'])['label'].to_dict()
        == database_reading.label_with_pandas(shop['orders']).to_dict()
    )


def test_it_writes_a_row_for_each_step(tmp_path):
    database_reading.main(['--customers', '30', '--out', str(tmp_path)])
    text = (tmp_path / 'database_reading.md').read_text()
    assert '| read_database |' in text and '| make_labels |' in text
