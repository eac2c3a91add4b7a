"""Two small models, and servers of them on free ports of 127.0.0.1."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bestow_pyg import Table, read_database, read_tables
from bestow_pyg.datasets import generate_town
from bestow_pyg.serving.http.server import listening
from tests.toys import trainer

START = pd.Timestamp('2024-01-01')


def records(frame):
    return json.loads(frame.to_json(orient='records', date_format='iso'))


def town():
    """Homes and their edges. ``new`` is the body of one that comes later."""
    nodes, edges = generate_town(200)
    is_new = edges.isin([nodes['id'].iloc[-1]]).any(axis=1)
    tables = nodes[:-1], edges[~is_new]
    data = read_tables(*tables, target='price')
    frames = nodes[-1:].drop(columns='price'), edges[is_new]
    return SimpleNamespace(
        model=trainer().fit(data),
        data=data,
        tables=tables,
        frames=frames,
        new={'rows': records(frames[0]), 'edges': records(frames[1])},
    )


def shop():
    """A sale follows its customer's age and visits, which have no key."""
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({'id': range(20), 'age': rng.normal(40, 9, 20)})

    def events(size):
        hours = np.sort(rng.integers(0, 24 * 300, size))
        who = rng.integers(0, 20, size)
        return pd.DataFrame(
            {'customer': who, 'at': START + pd.to_timedelta(hours, 'h')}
        )

    visits = events(600).assign(amount=rng.normal(10, 3, 600))
    sales = events(400).assign(id=range(400))
    sales['price'] = [
        visits['amount'][(visits['customer'] == who) & (visits['at'] <= at)]
        .tail(3)
        .mean()
        + customers['age'][who] / 5
        for who, at in zip(sales['customer'], sales['at'], strict=True)
    ]
    dated = {'time': 'at', 'links': {'customer': 'customers'}}
    tables = {
        'customers': Table(customers, key='id', time=False),
        'visits': Table(visits, key=False, **dated),
        'sales': Table(sales.dropna(), key='id', **dated),
    }
    data = read_database(tables, target='price')
    later = str(START + pd.Timedelta(days=310))
    rows = [{'id': 1000 + x, 'customer': x, 'at': later} for x in range(20)]
    return SimpleNamespace(
        model=trainer().fit(data), data=data, tables=tables, new={'rows': rows}
    )


def visit(customer, amount, hour=0):
    at = START + pd.Timedelta(days=300, hours=hour)
    return {'customer': customer, 'at': str(at), 'amount': amount}


class Client:
    def __init__(self, port):
        self.port = port

    def send(self, route, body=None, **headers):
        """The status and the answer. A body may be given as its bytes."""
        if isinstance(body, dict | list):
            body = json.dumps(body)
        headers = {name.replace('_', '-'): x for name, x in headers.items()}
        connection = HTTPConnection('127.0.0.1', self.port, timeout=120)
        with closing(connection):
            method = 'GET' if body is None else 'POST'
            connection.request(method, f'/{route}', body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def ok(self, route, body=None, **headers):
        status, answer = self.send(route, body, **headers)
        assert status == 200, answer
        return answer

    def predict(self, body):
        found = self.ok('predict', body)['predictions']
        return np.array([row['prediction'] for row in found])


@contextmanager
def running(case, folder):
    with listening(case.model, case.data, folder, port=0) as server:
        thread = threading.Thread(target=server.run, args=[[server.listener]])
        thread.start()
        try:
            yield Client(server.listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()
