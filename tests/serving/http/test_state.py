import errno
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import Predictor
from bestow_pyg.serving.http import state as states
from bestow_pyg.serving.http.bodies import Refusal
from bestow_pyg.serving.http.journal import Journal
from bestow_pyg.serving.http.state import State
from tests import crashes
from tests.serving.http.servers import visit
from tests.toys import plain


def body(**tables):
    return json.dumps({'rows': tables}).encode()


def answers(state, shop):
    rows = pd.DataFrame(shop.new['rows'])
    return state.predictor.predict(rows)['prediction'].to_numpy()


def opened(case, folder):
    return closing(State(case.model, lambda: case.data, folder))


def after_a_crash(shop, folder):
    """The answers of a server that finds the folder as it is now."""
    copy = folder.with_name('copy')
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy)
    with closing(State(shop.model, pytest.fail, copy)) as state:
        assert len([*copy.glob('snapshot*')]) == 1
        return answers(state, shop)


def num_updates(folder):
    with closing(sqlite3.connect(folder / states.JOURNAL)) as db:
        return db.execute('SELECT count(*) FROM updates').fetchone()[0]


def same(first, second):
    return np.allclose(first, second, rtol=0, atol=1e-4)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / 'state'


def test_accepted_changes_are_replayed_and_refused_ones_not(shop, folder):
    with opened(shop, folder) as state:
        before = answers(state, shop)
        state.update(body(visits=[visit(1, 50)]))
        good = [{'id': 2, 'age': 90}]
        with pytest.raises(ValueError, match='amount'):
            state.update(body(customers=good, visits=[visit(2, 'much')]))
        after = answers(state, shop)
        assert np.flatnonzero(abs(after - before) > 0.1).tolist() == [1]
        assert num_updates(folder) == 1
        assert same(after_a_crash(shop, folder), after)
    assert num_updates(folder) == 0
    assert same(after_a_crash(shop, folder), after)


def test_a_repeat_changes_nothing(shop, folder):
    change = body(visits=[visit(1, 50)], customers=[{'id': 2, 'age': 90}])
    with opened(shop, folder) as state:
        state.update(change)
        once = answers(state, shop)
        state.update(change)
        assert same(answers(state, shop), once)
        assert same(after_a_crash(shop, folder), once)
    with opened(shop, folder) as state:
        state.update(json.dumps(json.loads(change), indent=1).encode())
        assert same(answers(state, shop), once)
        # Without a key, the same body may also be meant to undo a change.
        state.update(body(customers=[{'id': 2, 'age': 20}]))
        state.update(change)
        assert same(answers(state, shop), once)
        state.remove(body(visits=[visit(1, 50)]))
        assert not same(answers(state, shop), once)
        state.update(change)
        assert same(answers(state, shop), once)


def test_a_late_retry_with_a_key_undoes_nothing(shop, folder):
    old, new = (body(customers=[{'id': 2, 'age': x}]) for x in (90, 20))
    event = body(visits=[visit(1, 50)])
    with opened(shop, folder) as state:
        assert not state.remove(event, 'a')
        assert not state.update(old, 'b')
        state.update(new, 'c')
        state.update(event, 'd')
        expected = answers(state, shop)
    with opened(shop, folder) as state:
        assert state.remove(event, 'a') and state.update(old, 'b')
        with pytest.raises(Refusal, match='another request'):
            state.update(new, 'b')
        assert same(answers(state, shop), expected)


def test_equal_events_with_their_own_keys_all_count(shop, folder):
    event = visit(1, 50)
    with opened(shop, folder.with_name('together')) as state:
        state.update(body(visits=[event] * 2))
        expected = answers(state, shop)
    with opened(shop, folder) as state:
        state.update(body(visits=[event]), 'a')
        assert not same(answers(state, shop), expected)
        for key in 'b', 'b', 'a', None:
            state.update(body(visits=[event]), key)
        assert same(answers(state, shop), expected)
        assert same(after_a_crash(shop, folder), expected)


def test_a_long_journal_is_compacted(shop, folder, monkeypatch):
    with opened(shop, folder) as state:
        state.update(body(visits=[visit(1, 50)]))
        monkeypatch.setattr(states, '_REPLAY_SECONDS', 0)
        monkeypatch.setattr(states, '_REPLAY_OVER_SAVE', 0)
        state.update(body(visits=[visit(2, 50)]))
        assert num_updates(folder) == 0
        assert [x.name for x in folder.glob('snap*')] == ['snapshot-2']
        assert same(after_a_crash(shop, folder), answers(state, shop))


def test_a_removed_row_is_nowhere_in_the_folder(town, folder):
    row = town.new['rows'][0] | {'id': 'Jane Doe', 'kind': 'houseboat'}

    def traces():
        files = (x for x in folder.rglob('*') if x.is_file())
        content = b''.join(x.read_bytes() for x in files)
        return [x for x in (b'Jane Doe', b'houseboat') if x in content]

    for is_saved in False, True:
        with opened(town, folder) as state:
            state.update(json.dumps({'rows': [row]}).encode())
            if is_saved:
                state._compact()
            assert len(traces()) == 2
            state.remove(b'{"rows": [{"id": "Jane Doe"}]}')
            assert traces() == []


@pytest.mark.parametrize('failing', ['append', 'start_from'])
def test_a_change_that_is_not_saved_is_undone(
    shop, folder, monkeypatch, failing
):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, 'No space left on device')

    with opened(shop, folder) as state:
        state.update(body(visits=[visit(1, 50)]))
        before = answers(state, shop)
        change = state.update if failing == 'append' else state.remove
        sent = body(visits=[visit(1, 50, int(failing == 'append'))])
        with monkeypatch.context() as patch:
            patch.setattr(Journal, failing, fail)
            with pytest.raises(Refusal, match='No space left'):
                change(sent, 'key')
        assert same(answers(state, shop), before)
        assert not change(sent, 'key')
        assert not same(answers(state, shop), before)


@pytest.mark.slow
def test_a_crash_at_any_step_of_a_snapshot_loses_nothing(shop, tmp_path):
    folder, scratch = tmp_path / 'state', tmp_path / 'scratch'
    with opened(shop, folder) as state:
        state.update(body(visits=[visit(1, 50), visit(2, 50)]))
        before, copies = answers(state, shop), []

        def remove():
            state.remove(body(visits=[visit(1, 50)]))

        for each in crashes.states(remove, folder):
            copies.append(shutil.copytree(each, scratch / str(len(copies))))
        after = answers(state, shop)
    found = [after_a_crash(shop, each) for each in copies[::3]]
    is_done = [same(each, after) for each in found]
    assert all(same(x, before) or same(x, after) for x in found)
    assert is_done == sorted(is_done) and is_done[-1] and not is_done[0]


def test_a_folder_that_is_not_this_server_s_is_refused(town, folder):
    with opened(town, folder), pytest.raises(ValueError, match='Another'):
        opened(town, folder)
    other = plain().fit(town.data)
    with pytest.raises(ValueError, match='another model'):
        State(other, pytest.fail, folder)
    State(other.load(_saved(town, folder)), pytest.fail, folder).close()
    with pytest.raises(FileExistsError, match='something other'):
        opened(town, _saved(town, folder))
    (folder / states.JOURNAL).write_bytes(b'damaged' * 999)
    with pytest.raises(ValueError, match='cannot be read'):
        opened(town, folder)
    assert isinstance(Predictor.load(folder / 'snapshot-1'), Predictor)


def _saved(case, folder):
    case.model.save(path := folder.with_name('run'))
    return path
