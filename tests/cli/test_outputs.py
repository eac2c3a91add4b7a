import codecs
import csv

import pandas as pd
import pytest

from bestow_pyg.cli.outputs import write_table


def test_text_that_starts_like_a_formula_stays_text(tmp_path):
    formulas = [
        '=1+1',
        '+A1',
        '-2+3',
        '@SUM(A1)',
        '\t=1',
        ' =1',
        '+1234567+A1',
    ]
    plain = ['007', '-1', 'a=b', 'Köln', 'x\r=1']
    plain += ['+4915112345', '+1 (555) 010-0199', '-1.5e-07', '+', '-.5']
    ids = formulas + plain
    path = tmp_path / 'new' / 'predictions.csv'
    table = pd.DataFrame({'id': ids, 'prediction': ids, 'lower': -1e-7})
    with pytest.warns(UserWarning, match='14 cells have an apostrophe'):
        write_table(table, path)
    with path.open(encoding='utf-8-sig', newline='') as file:
        header, *rows = csv.reader(file)
    expected = [f"'{text}" for text in formulas] + plain
    assert header == ['id', 'prediction', 'lower']
    assert rows == [[text, text, '-1e-07'] for text in expected]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize('name', ['a.csv', 'a.parquet'])
def test_chunks_make_one_file(name, tmp_path, monkeypatch):
    monkeypatch.setattr('bestow_pyg.cli.outputs._CHUNK_CELLS', 4)
    ids = pd.Series([None, None, None, *'abcdef', 'Köln'], dtype=object)
    table, path = (
        pd.DataFrame({'id': ids, 'value': range(10)}),
        tmp_path / name,
    )
    write_table(table, path)
    if name == 'a.csv':
        assert path.read_bytes().count(codecs.BOM_UTF8) == 1
    found = (pd.read_csv if name == 'a.csv' else pd.read_parquet)(path)
    assert found.fillna('').to_dict() == table.fillna('').to_dict()
