"""Requests that schemathesis makes from ``/openapi.json``, valid or not."""

import itertools
import subprocess
import sys

import pytest

from tests.serving.http.servers import running, visit


@pytest.mark.slow
@pytest.mark.parametrize('name', ['town', 'shop'])
def test_no_request_fails_the_server(request, tmp_path, name):
    pytest.importorskip('schemathesis')
    case = request.getfixturevalue(name)
    with running(case, tmp_path / 'state') as client:
        result = subprocess.run(
            [
                *(sys.executable, '-m', 'schemathesis.cli', 'run'),
                f'http://127.0.0.1:{client.port}/openapi.json',
                *(
                    '--checks',
                    'not_a_server_error,response_schema_conformance',
                ),
                *('--max-examples', '20', '--seed', '0'),
                *('--suppress-health-check', 'all'),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert 'Tested: 6' in result.stdout
        client.ok('health')


ODD = [None, True, 3e38, 2**63, 'a\0b', '9999-12-31', [1]]


@pytest.mark.slow
@pytest.mark.parametrize('name', ['town', 'shop'])
def test_no_odd_cell_fails_the_server_or_spoils_its_state(
    request, tmp_path, name
):
    """Nearly valid rows get further than those that schemathesis makes."""
    case = request.getfixturevalue(name)
    if name == 'town':
        tables = {
            'rows': case.new['rows'][0] | {'price': 300},
            'edges': case.new['edges'][0],
        }
    else:
        sale = case.new['rows'][0] | {'price': 20}
        tables = {
            'sales': sale,
            'visits': visit(0, 9),
            'customers': {'id': 0, 'age': 30},
        }
    cells = [
        (table, column) for table, row in tables.items() for column in row
    ]
    with running(case, tmp_path) as client:
        for (table, column), odd in itertools.product(cells, ODD):
            body = {
                x: [row | {column: odd} if x == table else row]
                for x, row in tables.items()
            }
            body = body if name == 'town' else {'rows': body}
            for route in 'predict', 'update':
                status, answer = client.send(route, body)
                assert status in (200, 422), (table, column, odd, answer)
            client.ok('predict', case.new)
        client.ok('explain', {'rows': case.new['rows'][:1]})
        client.ok('check')
    with running(case, tmp_path) as client:
        client.ok('predict', case.new)
