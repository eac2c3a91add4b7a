from contextlib import ExitStack

import numpy as np

from bestow_pyg.serving.growing import containers


def test_an_index_finds_what_was_added_and_not_dropped(monkeypatch):
    monkeypatch.setattr(containers, '_MIN_RECENT', -200)
    rng, asked = np.random.default_rng(0), np.arange(22)
    keys, size = rng.integers(20, size=1000), 200
    is_held, index = (
        np.arange(1000) < size,
        containers.GrowingIndex(keys[:size]),
    )
    for step in range(40):
        new = np.arange(size, size + 20)
        gone = rng.choice(np.flatnonzero(is_held), 15, replace=False)
        with ExitStack() as undo:
            index.drop(keys[gone], gone, undo)
            index.add(keys[new], new, undo)
            if step % 3:
                undo.pop_all()
                is_held[gone], is_held[new], size = False, True, size + 20
        which, rows = index.lookup(asked)
        assert (keys[rows] == which).all()
        assert sorted(rows) == np.flatnonzero(is_held).tolist()
        counts = np.bincount(keys[is_held], minlength=22)
        assert (index.count(asked) == counts).all()
