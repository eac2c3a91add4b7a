"""Requests that schemathesis makes from ``/openapi.json``, valid or not."""

import subprocess
import sys

import pytest

from tests.serving.http.servers import running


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
                *('--max-examples', '40', '--seed', '0'),
                *('--suppress-health-check', 'all'),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert 'Tested: 6' in result.stdout
        client.ok('health')
