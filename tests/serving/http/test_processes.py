"""Servers in processes of their own, which are stopped or killed."""

import itertools
import multiprocessing
import random
import re
import signal
import subprocess
import sys
import threading
import warnings
from http.client import HTTPException

import numpy as np
import pandas as pd
import pytest
import torch

from bestow_pyg import Predictor
from bestow_pyg.cli import main
from bestow_pyg.serving.http import state
from bestow_pyg.serving.http.server import listening
from tests.serving.http.servers import Client, visit

pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='forks')


def forked(case, folder):
    """A server and its client. A fork spares it the imports."""

    def run():
        torch.set_num_threads(1)
        # Every few updates then save a snapshot.
        state._REPLAY_SECONDS, state._REPLAY_OVER_SAVE = 0, 2
        with listening(case.model, case.data, folder, port=0) as server:
            sender.send(server.listener.getsockname()[1])
            server.run([server.listener])

    context = multiprocessing.get_context('fork')
    receiver, sender = context.Pipe()
    process = context.Process(target=run, daemon=True)
    with warnings.catch_warnings(action='ignore'):  # Of forking with threads.
        process.start()
    sender.close()
    return process, Client(receiver.recv())


def changes(rng):
    """Each changes several customers' answers, and most two tables."""
    for hour in itertools.count():
        who = rng.sample(range(20), 3)
        visits = [visit(x, rng.uniform(15, 40), hour / 8) for x in who]
        older = [{'id': who[0], 'age': rng.uniform(20, 60)}]
        yield 'update', {'visits': visits, 'customers': older}
        if hour % 6 == 2:
            yield 'remove', {'visits': visits[:2]}


@pytest.mark.parametrize(
    'kills', [3, pytest.param(50, marks=pytest.mark.slow)]
)
def test_no_kill_loses_or_halves_a_change(shop, tmp_path, kills):
    rng, reference = random.Random(0), Predictor(shop.model, shop.data)
    stream, asked = changes(rng), pd.DataFrame(shop.new['rows'])

    def expected(*made):
        for route, tables in made:
            frames = {name: pd.DataFrame(x) for name, x in tables.items()}
            getattr(reference, route)(frames)
        return reference.predict(asked)['prediction'].to_numpy()

    def same(first, second):
        return np.allclose(first, second, rtol=0, atol=1e-3)

    expected(('update', {'visits': [visit(0, 10)]}))
    expected(('remove', {'visits': [visit(0, 10)]}))
    process, client = forked(shop, tmp_path)
    try:
        for _ in range(kills):
            acknowledged = []
            threading.Timer(rng.uniform(0, 0.8), process.kill).start()
            with pytest.raises((ConnectionError, HTTPException)):
                for route, tables in stream:
                    client.ok(route, {'rows': tables})
                    acknowledged.append((route, tables))
            process.join()
            before, after = expected(*acknowledged), expected((route, tables))
            assert not same(before, after)
            process, client = forked(shop, tmp_path)
            found = client.predict(shop.new)
            assert same(found, before) or same(found, after)
            # The client cannot know which, and so sends its change again.
            client.ok(route, {'rows': tables})
            assert same(client.predict(shop.new), after)
        process.terminate()
        process.join(60)
        assert process.exitcode == 0
    finally:
        process.kill()


def test_the_command_refuses_other_hosts_first(capsys):
    with pytest.raises(SystemExit):
        main(['serve', 'no', 'none.csv', '--state', 's', '--host', '0.0.0.0'])
    assert 'BESTOW_TOKEN' in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_serves_stops_and_resumes(town, tmp_path):
    paths = [tmp_path / x for x in ('run', 'nodes.csv', 'edges.csv')]
    town.model.save(paths[0])
    for table, path in zip(town.tables, paths[1:], strict=True):
        table.to_csv(path, index=False)
    command = [sys.executable, '-m', 'bestow_pyg', 'serve', *paths]
    command += ['--state', tmp_path / 'state', '--port', '0']
    held, answers = {'rows': [{'id': town.new['rows'][0]['id']}]}, []
    for is_first in True, False:
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as x:
            try:
                line = next(line for line in x.stderr if 'Listening' in line)
                client = Client(int(re.search(r'127.0.0.1:(\d+)', line)[1]))
                if is_first:
                    client.ok('update', town.new)
                    paths[1].unlink()
                answers.append(client.predict(held))
                x.send_signal(signal.SIGTERM)
                assert 'Stopped' in x.stderr.read() and x.wait() == 0
            finally:
                x.kill()
    assert answers[1] == pytest.approx(answers[0], rel=0.02)
