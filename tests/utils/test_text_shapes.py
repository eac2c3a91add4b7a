import re

import pyarrow as pa
import pytest

from bestow_pyg.utils.text_shapes import each_shape

TIMES = [f'2024-01-01 {x % 24:02}:{x % 60:02}' for x in range(1234)]


def shapes(cells):
    return {re.sub(r'\d', '0', x) for x in cells}


def test_cells_that_differ_in_digits_are_one():
    text = pa.array(['x', *TIMES], pa.large_string())[1:]
    assert each_shape(text).to_pylist() == TIMES[:1]


@pytest.mark.parametrize('place', [0, 20, 50, 700, 1233])
@pytest.mark.parametrize(
    'odd',
    [
        ['2024-01-01 06-01'],
        ['2024-01-01 06:0Z'],
        [TIMES[0] + '2', TIMES[0][1:]],
    ],
)
def test_no_shape_is_lost(place, odd):
    cells = [*TIMES[:place], *odd, *TIMES[place:]]
    found = each_shape(pa.array(cells, pa.large_string()))
    assert shapes(found.to_pylist()) == shapes(cells)
