"""``examples/serve.py``, on a free port of 127.0.0.1."""

import json
import runpy
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path

import pytest

from bestow_pyg import read_tables
from bestow_pyg.datasets import generate_town
from tests.toys import trainer

SCRIPT = Path(__file__).parents[1] / 'examples/serve.py'


@pytest.fixture
def served(tmp_path, monkeypatch):
    nodes, edges = generate_town(200)
    new = nodes.iloc[-1:]
    is_new = edges.isin(new.iloc[:, 0].tolist()).any(axis=1)
    paths = [
        str(tmp_path / name) for name in ('run', 'nodes.csv', 'edges.csv')
    ]
    nodes[:-1].to_csv(paths[1], index=False)
    edges[~is_new].to_csv(paths[2], index=False)
    trainer().fit(read_tables(*paths[1:], target='price')).save(paths[0])
    monkeypatch.setattr(sys, 'argv', ['serve.py', *paths, '--port', '0'])
    script = runpy.run_path(str(SCRIPT))
    with script['server'] as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield script, new.drop(columns='price'), edges[is_new]
        server.shutdown()


def test_it_answers_learns_and_refuses(served):
    script, row, edges = served

    def post(path, **frames):
        body = {
            k: json.loads(x.to_json(orient='records', date_format='iso'))
            for k, x in frames.items()
        }
        connection = HTTPConnection(*script['server'].server_address)
        connection.request('POST', path, json.dumps(body))
        response = connection.getresponse()
        return response.status, json.loads(response.read())

    status, (answer,) = post('/predict', rows=row, edges=edges)
    expected = script['predictor'].predict(row, edges).iloc[0]
    assert status == 200 and answer == pytest.approx(
        expected.to_dict(), abs=0.01
    )
    others = edges.iloc[:, :2].stack().drop_duplicates()
    others = others[others != row.iloc[0, 0]].to_frame(row.columns[0])
    assert post(
        '/update', rows=others.reset_index(drop=True).assign(price=5000)
    ) == (200, [])
    _, (dearer,) = post('/predict', rows=row, edges=edges)
    assert dearer['prediction'] > answer['prediction'] + 100
    status, refusal = post('/predict', rows=row.iloc[:, :2])
    assert status == 400 and 'lacks' in refusal['error']
