import itertools
import json

import pytest

from benchmarks.serving import in_use, load
from tests.toys import plain, trainer


def test_one_row_is_compared_with_the_whole_graph(real_graphs):
    found = dict(in_use.one_row(trainer(), 'county', copies=1, most=3))
    assert 0 < found['RMS difference between the two'] < 0.3
    assert found['RMSE one row at a time'] == pytest.approx(
        found['RMSE on the whole graph'],
        abs=found['RMS difference between the two'],
    )


@pytest.mark.slow
def test_the_planted_causes_are_found(monkeypatch):
    monkeypatch.setattr(in_use, 'EXPLAINED_ROWS', 3)
    found = dict(in_use.reasons(trainer(), size=600))
    for subject in 'column', 'neighbour':
        assert found[f'planted {subject} leads, share of rows'] == 1
        assert found[f'planted {subject}: largest error of a sum'] < 1e-4


def test_shifts_are_named_and_a_random_split_is_silent(real_graphs):
    region, random, rescaled, emptied = in_use.shift(trainer())
    assert 'labelled neighbours' in region[1] and random[1] == 'no warning'
    for title, finding in rescaled, emptied:
        assert finding == f'warns of {title.split()[0]}'


def test_a_refit_is_scored_on_the_same_rows(real_graphs):
    (_, before), (_, after) = in_use.refit(plain())
    assert after != before and 1 < after < 2.5


@pytest.mark.slow
def test_updates_are_timed_for_both_kinds_of_link():
    found = dict(in_use.linked_updates(plain(), size=200))
    assert len(found) == 4 and all(x > 0 for x in found.values())


def test_a_client_sends_nine_predictions_to_an_update(real_graphs):
    late = in_use.LateRows('county', most=5)
    sent = [*itertools.islice(load.bodies(late, 2, 0), 10)]
    assert [route for route, _ in sent] == ['predict'] * 9 + ['update']
    bodies = [json.loads(body) for _, body in sent]
    assert len({row['id'] for x in bodies for row in x['rows']}) == 20
    assert [late.target in x['rows'][0] for x in bodies[-2:]] == [False, True]


@pytest.mark.slow
def test_the_server_answers_every_client(real_graphs, tmp_path):
    pytest.importorskip('fastapi')
    late = in_use.LateRows('county', most=20)
    trainer().fit(late.read()).save(tmp_path)
    with load.served(tmp_path, late) as port:
        found = load.measure(port, late, clients=8, seconds=8, size=1)
    assert found['errors'] == 0 and found['update: median ms'] > 0
