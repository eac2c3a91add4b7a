import sqlite3
import traceback
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pytest

from bestow_pyg import Table, read_database
from bestow_pyg.tables import TableWarning, describe_schema
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources.sql import alchemy
from bestow_pyg.tables.sources.sql.urls import read_only_uri

sa = pytest.importorskip('sqlalchemy')
pytestmark = pytest.mark.filterwarnings('ignore:.*dangling link')

CATALOGUE = """
CREATE TABLE "Odd ""T""; DROP TABLE sites; --" (
    "a b" INTEGER, "%s :c" TEXT, "select" REAL, PRIMARY KEY ("%s :c", "a b"));
CREATE TABLE sites (n INTEGER PRIMARY KEY, mail TEXT UNIQUE, opened DATETIME);
CREATE TABLE visits (
    v TEXT PRIMARY KEY, p INTEGER, q TEXT, who TEXT REFERENCES SITES (mail),
    home TEXT REFERENCES sites,
    FOREIGN KEY (p, q) REFERENCES "Odd ""T""; DROP TABLE sites; --"
        ("a b", "%s :c"));
CREATE TABLE pairs (
    x INTEGER REFERENCES sites, y INTEGER REFERENCES sites,
    PRIMARY KEY (x, y));
INSERT INTO "Odd ""T""; DROP TABLE sites; --"
    VALUES (1, 'u', 0.5), (2, 'u', 1.5);
INSERT INTO sites VALUES (5, NULL, '13/01/1970'), (6, 'm', '14/01/1970');
INSERT INTO visits VALUES ('k', 2, 'u', 'm', '5'), ('l', 1, 'u', NULL, '6');
INSERT INTO pairs VALUES (6, 5);
"""


def edges_of(data):
    return {k: v.tolist() for k, v in data.edge_index_dict.items()}


@pytest.mark.parametrize(
    'address',
    [
        lambda path: path,
        lambda path: sa.URL.create('sqlite', database=str(path)),
        lambda path: f'sqlite:///{path}',
        lambda path: sa.create_engine(
            f'sqlite:///{path}', poolclass=sa.NullPool
        ),
    ],
)
def test_sqlite_with_no_keys(frames, check_shop, tmp_path, address):
    with closing(sqlite3.connect(path := tmp_path / 'a #1.db')) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)
    before = path.read_bytes()
    check_shop(read_database(address(path), target='churned'))
    assert path.read_bytes() == before


@pytest.mark.filterwarnings('ignore:.*SQL-parsed foreign key')
def test_the_catalogue_of_sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / 'a.db')) as connection:
        connection.executescript(CATALOGUE)
    data, odd = read_database(path), 'Odd "T"; DROP TABLE sites; --'
    assert edges_of(data) == {
        ('visits', 'q,p', odd): [[0, 1], [1, 0]],
        ('visits', 'who', 'sites'): [[0], [1]],
        ('visits', 'home', 'sites'): [[0, 1], [0, 1]],
        ('sites', 'pairs', 'sites'): [[1], [0]],
    }
    assert data[odd].node_id.tolist() == [('u', 1), ('u', 2)]
    assert data[odd].table.to_dict('list') == {'select': [0.5, 1.5]}
    assert (data['sites'].time / 86_400).tolist() == [12, 13]
    (schema := tmp_path / 'schema.toml').write_text(describe_schema(path))
    for options in ({'schema': schema}, {'like': data.table_options}):
        assert edges_of(read_database(path, **options)) == edges_of(data)


@pytest.mark.filterwarnings('ignore:.*SQL-parsed foreign key')
def test_a_foreign_key_to_predict_is_no_link(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / 'a.db')) as connection:
        connection.executescript(CATALOGUE)
    data = read_database(path, target='home')
    assert data['visits'].class_names == ['5', '6']
    assert ('visits', 'home', 'sites') not in data.edge_types


@pytest.mark.parametrize(
    'url', ['{}/none.db', '{}/none.db?uri=true', 'file:{}/none.db?uri=true']
)
def test_a_missing_sqlite_file_is_not_made(tmp_path, url):
    errors = FileNotFoundError, ValueError
    with pytest.raises(errors, match=r'no SQLite file|unable to open'):
        read_database('sqlite:///' + url.format(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def sqlite(tmp_path):
    def write(script):
        with closing(sqlite3.connect(path := tmp_path / 'a.db')) as connection:
            connection.executescript(script)
        return path

    return write


SHOP = """
PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, town TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, buyer REFERENCES customers);
INSERT INTO customers VALUES (1, 'Köln'), (2, 'Bonn');
INSERT INTO orders VALUES (7, 2);
"""
BUYERS = {('orders', 'buyer', 'customers'): [[0], [1]]}


@pytest.mark.parametrize('isolation', [None, 'SERIALIZABLE', 'AUTOCOMMIT'])
def test_sqlite_is_read_in_one_snapshot(sqlite, isolation):
    source = path = sqlite(SHOP)
    if isolation:
        source = sa.create_engine(
            f'sqlite:///{path}', isolation_level=isolation
        )

    def sell(connection, cursor, statement, *_):
        if 'FROM orders' in statement:
            writer.executescript(
                "INSERT INTO customers VALUES (3, 'Ulm');"
                'INSERT INTO orders VALUES (8, 3)'
            )

    with closing(sqlite3.connect(path)) as writer:
        sa.event.listen(sa.Engine, 'before_cursor_execute', sell)
        try:
            data = read_database(source)
        finally:
            sa.event.remove(sa.Engine, 'before_cursor_execute', sell)
    assert data['orders'].node_id.tolist() == [7]
    assert read_database(source)['orders'].node_id.tolist() == [7, 8]
    if isolation:
        source.dispose()


def test_a_database_is_no_single_table(sqlite):
    with pytest.raises(ValueError, match='first argument of read_database'):
        read_database({'shop': sqlite(SHOP)})


def test_sqlite_text_that_is_not_utf8(sqlite):
    town = "CAST(x'44fc72656e' AS TEXT)"
    path = sqlite(f'{SHOP} UPDATE customers SET town = {town} WHERE id = 2')
    data = read_database(path)
    assert data['customers'].table['town'].tolist() == ['Köln', 'Düren']
    assert any("'customers' has cells" in note for note in data.notes)


@pytest.mark.parametrize(
    'query', ['SELECT * FROM gone', 'SELECT json(town) FROM customers']
)
def test_a_broken_sqlite_view_is_skipped(sqlite, query):
    path = sqlite(f'{SHOP} CREATE VIEW broken AS {query}')
    with pytest.warns(TableWarning, match="'broken' is not used.*(gone|JSON)"):
        assert edges_of(read_database(path)) == BUYERS
    assert edges_of(read_database(path, schema={'broken': None})) == BUYERS


@pytest.mark.filterwarnings('ignore:No link reaches')
def test_a_search_index_is_one_table(sqlite):
    path = sqlite(
        f'{SHOP} CREATE VIRTUAL TABLE pages USING fts5(body);'
        f"INSERT INTO pages VALUES ('a b')"
    )
    assert read_database(path).node_types == ['customers', 'orders', 'pages']


@pytest.mark.parametrize(
    ('collation', 'edges'),
    [('NOCASE', [[0, 1, 2], [1, 0, 1]]), ('BINARY', [[0], [1]])],
)
def test_links_compare_as_the_key_does(sqlite, collation, edges):
    path = sqlite(
        f'CREATE TABLE users (mail TEXT COLLATE {collation} PRIMARY KEY);'
        f'CREATE TABLE posts (id INTEGER PRIMARY KEY, who REFERENCES users);'
        f"INSERT INTO users VALUES ('Al'), ('Bo');"
        f"INSERT INTO posts VALUES (1, 'Bo'), (2, 'al'), (3, 'BO')"
    )
    assert edges_of(read_database(path)) == {('posts', 'who', 'users'): edges}


@pytest.mark.parametrize(
    ('path', 'uri'),
    [
        (PureWindowsPath(r'\\nas\data\a b.db'), 'file:////nas/data/a%20b.db'),
        (PureWindowsPath(r'C:\data\a#1.db'), 'file:///C:/data/a%231.db'),
        (PurePosixPath('/data/a?%.db'), 'file:///data/a%3F%25.db'),
    ],
)
def test_the_uri_of_a_sqlite_file_has_no_host(path, uri):
    assert read_only_uri(path) == f'{uri}?mode=ro'


def test_sqlite_opens_a_path_that_starts_as_a_share_does(sqlite):
    uri = read_only_uri(PurePosixPath(f'/{sqlite(SHOP)}'))
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        assert connection.execute('SELECT id FROM orders').fetchall() == [(7,)]


def assert_fails_without_password(source, message):
    with pytest.raises((ValueError, ImportError), match=message) as caught:
        read_database(source)
    assert 'sesame' not in ''.join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ('source', 'message'),
    [
        ('nodialect://u:sesame@127.0.0.1/d', 'could not be read'),
        ('nodialect://u:sesame@127.0.0.1:port/d', 'not of the form'),
        ('nodialect://u:open@sesame@127.0.0.1/d', 'as %40'),
        ('nodialect://u:sesame/d', 'not of the form'),
        ('nodialect:/u:sesame@127.0.0.1/d', 'address of a database'),
        ('dbname=d password=sesame', 'address of a database'),
        (Path('nodialect://u:sesame@127.0.0.1/d'), 'address of a database'),
        ({'a': Table('nodialect://u:sesame@127.0.0.1')}, 'address of a'),
    ],
)
def test_a_bad_address_is_not_repeated(source, message):
    assert_fails_without_password(source, message)


def test_a_driver_that_repeats_the_password(monkeypatch):
    def refuse(url, **_):
        raise OSError(f'{url.password} in {url.render_as_string(False)}')

    monkeypatch.setattr(sa, 'create_engine', refuse)
    url = 'nodialect://u:sesame%2F1@127.0.0.1/d?sslpassword=sesame2'
    assert_fails_without_password(url, r'\*\*\* in nodialect')


@pytest.mark.parametrize(
    'odd', ['NULL', '0.1 + 0.2', "'é\"\\' || char(10, 0, 1)", '9e999', "x'ff'"]
)
@pytest.mark.parametrize('column', ['n', 'word', 'share'])
def test_a_long_table_keeps_every_cell(sqlite, column, odd):
    path = sqlite(f"""
        CREATE TABLE t (share REAL, id INTEGER PRIMARY KEY, n, word);
        WITH RECURSIVE c(i) AS (
            VALUES (-5) UNION SELECT i + 1 FROM c LIMIT 2500)
        INSERT INTO t SELECT 1.0 / (i + 6), i * i * i, (1 << 60) - i,
            date(2460000 + i) FROM c;
        UPDATE t SET {column} = {odd} WHERE rowid = 2400 * 2400 * 2400""")
    ((_, rows, _),) = alchemy.read(path, lambda _: (), Notes())
    with closing(sqlite3.connect(path)) as connection:
        expected = connection.execute('SELECT * FROM t').fetchall()
    cells = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    if column == 'n' and odd[0] in '09':
        # Beside a fraction, integers are floats.
        cells, expected = (
            np.array(x, object)[:, 2].astype(float).tolist()
            for x in (cells, expected)
        )
    else:
        expected = [*map(list, expected)]
    assert cells == expected


@pytest.mark.parametrize('kind', ['sqlite', 'duckdb'])
@pytest.mark.filterwarnings('ignore:No link reaches')
def test_a_dropped_column_is_read_only_if_a_link_needs_it(kind, tmp_path):
    """Reading the view's column ``broken`` would raise."""
    path = tmp_path / f'shop.{kind}'
    library = pytest.importorskip('sqlite3' if kind == 'sqlite' else kind)
    with closing(library.connect(str(path))) as connection:
        for statement in (
            'CREATE TABLE sites (n INT PRIMARY KEY, mail TEXT UNIQUE, a REAL)',
            'CREATE TABLE visits (who TEXT REFERENCES sites (mail), b REAL)',
            "INSERT INTO sites VALUES (5, 'm', 1.5), (6, 'n', 2.5)",
            "INSERT INTO visits VALUES ('n', 3.5), ('m', 4.5)",
            'CREATE VIEW v AS SELECT json(who) AS broken, b FROM visits',
        ):
            connection.execute(statement)
        connection.commit()
    schema = {'sites': Table(drop='mail'), 'v': Table(drop='broken')}
    data = read_database(path, table='sites', schema=schema)
    assert data['v'].table.to_dict('list') == {'b': [3.5, 4.5]}
    assert list(data['sites'].table) == ['a']
    assert data['visits', 'who', 'sites'].edge_index[1].tolist() == [1, 0]
