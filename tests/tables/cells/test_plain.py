"""The quick readings of long columns agree with the general ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bestow_pyg.tables.cells import ids, plain
from bestow_pyg.tables.cells.keys import read_ids
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import TEXT, take_cells
from bestow_pyg.tables.cells.times import read_time
from bestow_pyg.tables.notes import Notes

pytestmark = pytest.mark.filterwarnings('ignore')
ODD_NUMBERS = [
    *('', None, '7', '007', '-0', '-7', '+7', '.5', '-.5', '5.', '1.234', '-'),
    *('01.234', '1.2.3', '1-2', '1/2', '0x10', '1e5', ' 7', 'NA', '9' * 19),
]
ODD_DATES = [
    *('', None, 'NaT', '2024-02-30', '2024-01-31 09', '2024-01-31T09:30'),
    *('2024-01-31 09:30:15.25', '2024-01-31 24:00', '2024-01-31 23:59:60'),
    *('2024-01-31 09:30Z', '2024-01-31 09+01', '2024-01-31 09:30:00-0130'),
    *('2024-01-31 09:30:00.123456789', '2024-01', '0000-01-01', '2024-01-31Z'),
]
COLUMNS = {
    'whole': ([*map(str, range(30))], ODD_NUMBERS),
    'decimal': ([f'{x / 8 - 1:.2f}' for x in range(30)], ODD_NUMBERS),
    'words': (['tea', 'green tea'] * 15, [*ODD_NUMBERS, '-Inf', '∞', 'tea ']),
    'days': ([f'2024-01-{x:02}' for x in range(1, 31)], ODD_DATES),
    'zoned': (
        [f'2024-01-01T10:{x}:00+01:00' for x in range(10, 40)],
        ODD_DATES,
    ),
}


def as_column(cells):
    """In two chunks, of which one starts within its buffers."""
    text = pa.array(['cut', *cells], pa.large_string())
    return pd.Series(pd.array(pa.chunked_array([text[1:9], text[9:]]), TEXT))


def readings(column):
    notes, found = Notes(), []
    sheet = Sheet('t', column.to_frame('a'), True, ',')
    keys = pd.Index([*map(str, range(1, 40))], dtype=TEXT)
    for read in (
        lambda x: x.parse('a', x.infer('a'), strict=True).tolist(),
        lambda x: x.parse('a', 'number', strict=False).tolist(),
        lambda x: (y := read_time(x, 'a')).kind + str(y.seconds.tolist()),
        lambda x: ((y := read_ids(x, 'a', False)).codes, y.values),
        lambda x: ids.locate(keys, column.fillna('')),
        lambda x: ids.read_text_ids(x.sheet, 'a').tolist(),
    ):
        try:
            found.append(repr(read(Parser(sheet, notes))))
        except ValueError as error:
            found.append(str(error))
    return found, notes


@pytest.mark.parametrize('name', COLUMNS)
def test_one_odd_cell_is_read_as_in_a_short_column(name, monkeypatch):
    usual, odd_cells = COLUMNS[name]
    for odd in odd_cells:
        column = as_column([*usual, odd])
        expected = readings(column)
        with monkeypatch.context() as patch:
            patch.setattr(plain, 'MIN_ROWS', 1)
            assert readings(column) == expected, odd


def test_plain_cells_are_read_quickly():
    def long(*cells):
        return as_column(cells * plain.MIN_ROWS)

    assert plain.plain_integers(long('0', '120'))[:2].tolist() == [0, 120]
    numbers = plain.plain_numbers(long('-0.25', '', '3'))
    np.testing.assert_equal(numbers[:3], [-0.25, np.nan, 3])
    dates = plain.plain_dates(long('1970-01-01 02:00+01', ''))
    assert dates[:2].astype('datetime64[h]').astype(str).tolist() == [
        '1970-01-01T01',
        'NaT',
    ]


@pytest.mark.parametrize('step', [1, 10**12])
@pytest.mark.parametrize('count', [5, 3_000])
@pytest.mark.parametrize('prefix', ['', 'n'])
def test_cells_are_found_among_many_ids(step, count, prefix):
    rng = np.random.default_rng(0)
    own = [f'{prefix}{x}' for x in rng.permutation(2_000) * step]
    wanted = [f'{prefix}{x}' for x in rng.integers(2_500, size=count) * step]
    places = {name: place for place, name in enumerate(own)}
    found = ids.find_exactly(
        pd.Index(own, dtype=TEXT), pd.Series(wanted, dtype=TEXT)
    )
    assert found.tolist() == [places.get(name, -1) for name in wanted]


def test_cells_are_taken_from_their_chunks():
    column = as_column([*map(str, range(2000)), None]).rename(lambda x: x + 5)
    rows = np.array([2000, 8, 0, 7, 8, 1999])
    pd.testing.assert_series_equal(take_cells(column, rows), column.iloc[rows])


def test_small_numbers_get_the_codes_that_pandas_gives():
    column = pd.Series(np.random.default_rng(0).integers(3, 90, 200))
    sheet = Sheet('t', column.to_frame('a'), True)
    found = read_ids(Parser(sheet, Notes()), 'a', True)
    codes, values = pd.factorize(column)
    assert (found.codes == codes).all() and found.values.equals(values)
