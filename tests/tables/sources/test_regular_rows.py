"""pyarrow splits a file only where the csv module would do just the same."""

import random

import pytest

from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources import delimited

PLAIN = [
    'a',
    '12',
    'é',
    'a"b',
    '"a"',
    '"a,;\t b"',
    '"a""b"',
    '"a\r\n\nb"',
    '""',
]
ODD = [
    *('', ' a', 'a ', ' "a,b"', '"a"b', '"a', '"a" ', '\ufeffa', '\t', '#'),
    *('\n', '\r', '\r\n\r\n', ',', ';', ' ', '\x0c'),
]


def split(text, separator):
    try:
        rows = delimited.split_text(text, 'a.csv', separator, Notes())
    except ValueError as error:
        return str(error), False
    cells = rows.to_sheet().cells.dropna(how='all')
    listed = [rows.row(number - 1) for number in cells.index]
    return (cells.to_dict('split'), listed), bool(rows.rest)


@pytest.mark.parametrize('separator', ',;\t ')
def test_the_cells_are_those_of_the_csv_module(separator, monkeypatch):
    rng, quick = random.Random(0), 0
    for _ in range(150):
        width, end = rng.randint(1, 3), rng.choice(['\n', '\r\n'])
        usual = PLAIN[: rng.choice([3, len(PLAIN)])]
        rows = [rng.choices(usual, k=width) for _ in range(6)]
        rows[0] = rng.choices(usual, k=rng.randint(1, 4))
        for _ in range(rng.randint(0, 2)):
            rng.choice(rows)[rng.choice([0, -1])] = rng.choice(ODD)
        text = end.join(map(separator.join, rows)) + end * rng.randint(0, 2)
        expected, _ = split(text, separator)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, '_TOP_ROWS', 2)
            found, is_quick = split(text, separator)
        assert found == expected, text
        quick += is_quick
    assert quick > 40


def test_a_cell_over_the_limit_is_named_far_down():
    text = 'a,b\n' * 300 + 'a,' + 'b' * 1_000_001
    with pytest.raises(ValueError, match='row 301 has a cell of over'):
        delimited.split_text(text, 'a.csv', None, Notes())
