import json
import logging
import socket
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import Predictor, serve
from bestow_pyg.serving.http import bodies
from tests.serving.http.servers import records, running, visit
from tests.toys import graph, plain


@pytest.fixture(scope='module')
def client(town, tmp_path_factory):
    """Of a server that no test changes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv('BESTOW_TOKEN', raising=False)
        with running(town, tmp_path_factory.mktemp('state')) as client:
            yield client


def with_cell(town, column, text):
    """The bytes of the new row's body, with ``text`` as one of its cells."""
    rows = [town.new['rows'][0] | {column: 'CELL'}]
    return json.dumps({'rows': rows}).encode().replace(b'"CELL"', text)


def test_answers_are_those_of_the_predictor(town, client):
    expected = Predictor(town.model, town.data).predict(*town.frames)
    (answer,) = client.ok('predict', town.new)['predictions']
    assert answer == pytest.approx(expected.iloc[0].to_dict())
    reasons = client.ok('explain', town.new | {'top': 2})['reasons']
    assert [x['id'] for x in reasons] == [answer['id']] * 4
    total = sum(x['contribution'] for x in reasons)
    assert total == pytest.approx(answer['prediction'], rel=1e-4)
    assert client.ok('health') == {'status': 'ok'}


def test_labels_change_answers_and_removal_undoes_a_row(town, tmp_path):
    ends = town.frames[1].stack()
    others = ends[ends != town.frames[0]['id'].item()].tolist()
    twin = town.new['rows'][0] | {'id': 'twin', 'price': 3000}
    to_twin = [{'source': 'twin', 'target': town.new['rows'][0]['id']}]
    linked = town.new | {'edges': town.new['edges'] + to_twin}
    with running(town, tmp_path) as client:
        (before,) = client.predict(town.new)
        client.ok('update', {'rows': [twin]})
        assert client.predict(linked) > before + 20
        client.ok('remove', {'rows': [{'id': 'twin'}]})
        assert client.predict(town.new) == pytest.approx(before, rel=1e-4)
        labels = [{'id': name, 'price': 2000} for name in others]
        assert client.ok('update', {'rows': labels}) == {'repeated': False}
        assert client.predict(town.new) > before + 100


def test_a_shift_is_in_the_answer_and_in_the_check(town, tmp_path):
    homes = town.tables[0].drop(columns='price')
    feet = homes.assign(id=homes['id'] + 'x', area=homes['area'] * 10.76)
    with running(town, tmp_path) as client:
        assert client.ok('check')['shifts'] == []
        answer = client.ok('predict', {'rows': records(feet)})
        assert 'area' in ' '.join(answer['warnings'])
        assert 'area' in [x['subject'] for x in client.ok('check')['shifts']]


def test_predictions_see_each_change_whole(shop, tmp_path):
    changes = [
        {'rows': {'visits': [visit(x, 30 + hour, hour) for x in range(20)]}}
        for hour in range(3)
    ]
    with running(shop, tmp_path) as client, ThreadPoolExecutor(3) as pool:
        states = [client.predict(shop.new)]
        asked = [pool.submit(client.predict, shop.new) for _ in range(12)]
        for change in changes:
            client.ok('update', change)
            states.append(client.predict(shop.new))
        for each in asked:
            assert any(np.allclose(each.result(), x) for x in states)
    assert (np.diff(states, axis=0) != 0).all()


@pytest.mark.parametrize(
    'column, text, problem',
    [
        ('area', b'NaN', 'NaN'),
        ('area', b'-Infinity', 'beyond the limit'),
        ('area', b'1e999', 'beyond the limit'),
        ('area', b'1e39', 'beyond the limit'),
        ('area', b'9' * 30, '64 bits'),
        ('id', b'9' * 100_000, '64 bits'),
        ('kind', b'"\xff\xfe"', 'UTF-8'),
        ('kind', rb'"\ud83d"', 'UTF-8'),
        ('kind', b'[' * 9 + b']' * 9, 'nested'),
        ('kind', b'"' + b'a' * 1_000_001 + b'"', 'characters'),
        ('area', b'"large"', 'not a number'),
        ('area', b'{"a": 1}', 'not a number'),
        ('id', b'[1]', 'not an id'),
    ],
    ids=lambda x: x[:12],
)
def test_a_bad_cell_is_named(town, client, column, text, problem):
    for route in 'predict', 'update':
        status, answer = client.send(route, with_cell(town, column, text))
        assert status == 422
        assert repr(column) in answer['error'] and problem in answer['error']


@pytest.mark.parametrize(
    'body, status, problem',
    [
        (b'', 400, 'not JSON'),
        (b'{"rows": [', 400, 'not JSON'),
        (b'\xff\xfe{\x00}\x00', 400, 'not JSON'),
        (b'[' * 1_000_000, 400, 'nested'),
        (b'{"rows": [{"id": 1, "id": 2}]}', 400, "'id' twice"),
        (b'[]', 422, 'is a list'),
        (b'{}', 422, 'no rows'),
        (b'{"row": []}', 422, "has 'row'"),
        (b'{"rows": [[1, 2]]}', 422, 'rows[0] is a list'),
        (b'{"rows": [{"\xff": 1}]}', 422, 'UTF-8'),
        (b'{"rows": [{"id": "new"}]}', 422, 'lacks'),
        (b'{"rows": [{"id": 1, "area": 5}, {"id": 2}]}', 422, 'rows[1] lacks'),
        ({'rows': [{'id': 1}] * 10_001}, 413, '10,001 rows'),
        ({'rows': [{f'c{x}': 1} for x in range(9000)]}, 413, 'cells'),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_malformed_body_is_refused(client, body, status, problem):
    for route in 'predict', 'update':
        found, answer = client.send(route, body)
        assert found == status and problem in answer['error']


@pytest.mark.parametrize('chunked', [False, True])
def test_a_large_body_is_refused_before_its_end(client, monkeypatch, chunked):
    monkeypatch.setattr(bodies, 'MAX_BYTES', 1000)
    rest = b'Content-Length: 99999999999\r\n\r\n{'
    if chunked:
        rest = b'Transfer-Encoding: chunked\r\n\r\nfffff\r\n' + b' ' * 2000
    with socket.create_connection(('127.0.0.1', client.port), 20) as peer:
        peer.sendall(b'POST /update HTTP/1.1\r\nHost: localhost\r\n' + rest)
        assert peer.recv(4096).startswith(b'HTTP/1.1 413')


def test_a_string_is_never_read_as_a_source(town, shop, client, tmp_path):
    path = str(tmp_path / 'rows.csv')
    town.frames[0].to_csv(path, index=False)
    assert len(Predictor(town.model, town.data).predict(path)) == 1
    with running(shop, tmp_path / 'state') as database:
        for server, body in (
            (client, {'rows': path}),
            (client, {'rows': [path]}),
            (client, town.new | {'edges': path}),
            (client, {'rows': {'nodes': path}}),
            (database, {'rows': {'sales': path}}),
            (database, {'rows': {'sales': {'source': path}}}),
        ):
            for route in 'predict', 'explain', 'update', 'remove':
                status, answer = server.send(route, body)
                assert status == 422 and 'Expected a' in answer['error']


def test_logs_hold_no_cell(town, tmp_path, monkeypatch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    secret = f'secret{time.time_ns()}'
    row = town.new['rows'][0]
    rows = [row | {'id': x, 'area': 90 if x else secret} for x in range(9)]

    def fail(self, rows, edges):
        warnings.warn(secret, RuntimeWarning, stacklevel=1)
        raise KeyError(secret)

    with running(town, tmp_path) as client:
        answer = client.ok('predict', {'rows': [row | {secret: 1}]})
        assert secret in answer['warnings'][0]
        status, answer = client.send('update', {'rows': rows})
        assert status == 422 and f"[0]: 'area' is '{secret}" in answer['error']
        assert client.send(f'{secret}?id={secret}')[0] == 404
        monkeypatch.setattr(Predictor, 'predict', fail)
        status, answer = client.send('predict', town.new)
    assert status == 500 and secret not in answer['error']
    for expected in 'KeyError', 'in fail', 'RuntimeWarning', '/update 422':
        assert expected in caplog.text
    assert secret not in caplog.text + ''.join(capfd.readouterr())


@pytest.mark.parametrize('host', ['0.0.0.0', '::', '', 'shop.invalid'])
@pytest.mark.parametrize('token', [None, ' '])
def test_other_hosts_need_a_token(town, tmp_path, monkeypatch, host, token):
    monkeypatch.setattr(socket, 'socket', lambda *_, **__: pytest.fail('bind'))
    if token:
        monkeypatch.setenv('BESTOW_TOKEN', token)
    with pytest.raises(ValueError, match='BESTOW_TOKEN'):
        serve(town.model, town.data, tmp_path / 'state', host=host)
    assert not (tmp_path / 'state').exists()


def test_a_token_guards_all_but_health(town, tmp_path, monkeypatch):
    monkeypatch.setenv('BESTOW_TOKEN', 'open-sesame')
    routes = dict.fromkeys(
        ['predict', 'explain', 'update', 'remove'], town.new
    )
    with running(town, tmp_path) as client:
        for route, body in (
            routes | {'check': None, 'openapi.json': None}
        ).items():
            assert client.send(route, body)[0] == 401
            for wrong in 'Bearer open', 'Basic open-sesame', 'Bearer é':
                assert client.send(route, body, Authorization=wrong)[0] == 401
        client.ok('predict', town.new, Authorization='Bearer open-sesame')
        client.ok('health')


def test_without_a_token_no_web_page_is_answered(town, client):
    for header in {'Origin': 'http://shop.invalid'}, {'Host': 'shop.invalid'}:
        assert client.send('update', town.new, **header)[0] == 403
    for host in 'localhost', 'localhost:80', '[::1]', '[::1]:80':
        client.ok('openapi.json', Host=host)


def test_a_taken_port_and_a_model_of_tensors_are_refused(
    town, client, tmp_path
):
    with pytest.raises(OSError, match=f'port {client.port}'):
        serve(town.model, town.data, tmp_path, port=client.port)
    with pytest.raises(ValueError, match='not fitted on tables'):
        serve(plain().fit(graph()), graph(), tmp_path, port=0)


def test_openapi_has_the_model_s_columns(town, client):
    paths = client.ok('openapi.json')['paths']
    predict = paths['/predict']['post']
    sent, answered = (
        x['content']['application/json']['schema']['properties']
        for x in (predict['requestBody'], predict['responses']['200'])
    )
    columns = sent['rows']['items']['properties']
    assert {*columns} == {*town.tables[0]}
    assert 'number' in columns['area']['type']
    assert 'flat' in columns['kind']['examples']
    assert [*sent['edges']['items']['properties']] == ['source', 'target']
    (answer,) = client.ok('predict', town.new)['predictions']
    assert [*answered['predictions']['items']['properties']] == [*answer]


def test_answers_keep_their_digits_and_have_no_nan():
    table = pd.DataFrame(
        {
            'id': [2**63 - 1, 1],
            'at': [pd.Timestamp('2024-05-06 07:08'), pd.NaT],
            'value': np.float32([0.1, np.nan]),
        }
    )
    assert bodies.as_records(table) == [
        {'id': 2**63 - 1, 'at': '2024-05-06T07:08:00', 'value': 0.1},
        {'id': 1, 'at': None, 'value': None},
    ]
