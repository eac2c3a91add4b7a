import traceback
import uuid

import pandas as pd
import pytest

from benchmarks.interfaces.postgres import OWNER, find_programs, new_server
from bestow_pyg import Table, read_database
from bestow_pyg.tables import TableWarning, describe_schema
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources.frames import with_native_types
from bestow_pyg.tables.sources.sql import alchemy, postgres_copy
from bestow_pyg.tables.sources.sql.catalogue import UnreadableTableError

sa = pytest.importorskip('sqlalchemy')
PASSWORD = 'sesame/42@x'


def edges_of(data):
    return {k: v.tolist() for k, v in data.edge_index_dict.items()}


@pytest.fixture(scope='module')
def postgres():
    """The URL of a new server on 127.0.0.1, which is stopped afterwards."""
    pytest.importorskip('psycopg')
    if (programs := find_programs()) is None:
        pytest.skip('no PostgreSQL server: initdb is not installed')
    with new_server(programs, PASSWORD) as port:
        url = sa.URL.create(
            'postgresql+psycopg',
            OWNER,
            PASSWORD,
            '127.0.0.1',
            port,
            'postgres',
        )
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            connection.connection.execute(SERVER)
        yield url


SERVER = f"""
CREATE SCHEMA "Sales";
CREATE TABLE "Customers" (
    "Id" uuid PRIMARY KEY, "Credit %" numeric(8, 2), churned boolean,
    extra jsonb, wait interval, opens time, born date);
CREATE TABLE "Sales"."Orders" (
    shop text, "No" numeric(20), "Buyer" uuid REFERENCES "Customers",
    placed timestamptz, PRIMARY KEY (shop, "No"));
CREATE TABLE "Sales"."order ""lines"";" (
    id bigint PRIMARY KEY, n numeric(20), s text, price numeric,
    FOREIGN KEY (n, s) REFERENCES "Sales"."Orders" ("No", shop))
    PARTITION BY RANGE (id);
CREATE TABLE "Sales".part PARTITION OF "Sales"."order ""lines"";" DEFAULT;
CREATE VIEW "Sales".spending AS
    SELECT "Buyer" AS customer_id, count(*) AS total
    FROM "Sales"."Orders" GROUP BY 1 ORDER BY 1;
INSERT INTO "Customers" VALUES
    ('{uuid.UUID(int=1)}', 12.5, true, '{{"a": 1}}', '1 hour',
     '09:00', '1990-01-01'),
    ('{uuid.UUID(int=2)}', NULL, false, NULL, NULL, NULL, NULL);
INSERT INTO "Sales"."Orders" VALUES
    ('a', 9007199254740993, '{uuid.UUID(int=2)}', '1970-07-01 02:00+02'),
    ('a', 9007199254740992, '{uuid.UUID(int=1)}', '1970-01-01 00:00-01');
INSERT INTO "Sales"."order ""lines"";" VALUES
    (1, 9007199254740992, 'a', 0.25), (2, NULL, NULL, 'NaN'),
    (3, 9007199254740993, 'a', 3);
CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}';
GRANT SELECT ON "Customers" TO guest;
ALTER DATABASE postgres SET timezone = 'America/New_York';
"""


def test_postgres(postgres, capsys, caplog):
    address = postgres.render_as_string(hide_password=False)
    with pytest.warns(TableWarning, match="'extra' holds documents") as warned:
        data = read_database(address, table='customers', target='churned')
    lines = 'order "lines";'
    assert edges_of(data) == {
        ('Orders', 'Buyer', 'Customers'): [[0, 1], [1, 0]],
        (lines, 's,n', 'Orders'): [[0, 2], [1, 0]],
        ('spending', 'customer_id', 'Customers'): [[0, 1], [0, 1]],
    }
    customers = data['Customers']
    assert customers.node_id.tolist() == [uuid.UUID(int=1), uuid.UUID(int=2)]
    assert customers.table.iloc[0].to_dict() == {
        'Credit %': 12.5,
        'wait': 3_600,
        'opens': 9 * 3_600,
        'born': pd.Timestamp('1990-01-01'),
    }
    assert [*map(repr, customers.class_names)] == ['False', 'True']
    assert data['Orders'].node_id.tolist() == [('a', 2**53 + 1), ('a', 2**53)]
    assert data['Orders'].time.tolist() == [181 * 86_400, 3_600]
    assert data[lines].table['price'].fillna(-1).tolist() == [0.25, -1, 3]
    told = [data.table_options, data.notes, describe_schema(address)]
    told += [capsys.readouterr(), caplog.text, [w.message for w in warned]]
    assert 'sesame' not in str(told)


def test_postgres_keeps_to_a_search_path(postgres):
    url = postgres.update_query_dict({'options': '-csearch_path="Sales"'})
    data = read_database(url, table='Sales.Orders', schema={'spending': None})
    assert data.node_types == ['Orders', 'order "lines";']


@pytest.mark.filterwarnings('ignore:.*holds documents')
def test_postgres_names_what_may_not_be_read(postgres):
    with pytest.warns(TableWarning, match='permission denied'):
        data = read_database(postgres.set(username='guest'))
    assert data.node_types == ['Customers']


@pytest.mark.filterwarnings('ignore:.*holds documents')
def test_postgres_is_only_read(postgres):
    engine = sa.create_engine(postgres)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE SEQUENCE s; CREATE VIEW writes AS SELECT nextval('s')"
        )
    try:
        with pytest.warns(TableWarning, match='read-only transaction'):
            assert 'writes' not in read_database(engine).node_types
    finally:
        # The engine is the user's, and must still be able to write.
        with engine.begin() as connection:
            connection.exec_driver_sql('DROP SEQUENCE s CASCADE')
        engine.dispose()


def test_postgres_refuses_a_wrong_password(postgres):
    url = postgres.set(password='sesame')
    with pytest.raises(ValueError, match='authentication failed') as caught:
        read_database(url)
    assert 'sesame' not in ''.join(traceback.format_exception(caught.value))


@pytest.fixture
def database(postgres):
    """The URL of a new database, which the script has filled."""

    def run(url, script):
        engine = sa.create_engine(
            url.update_query_dict({'client_encoding': 'utf8'}),
            poolclass=sa.NullPool,
            isolation_level='AUTOCOMMIT',
        )
        with engine.connect() as connection:
            connection.connection.execute(script)

    def create(script, encoding='UTF8'):
        url = postgres.set(database=f'd{uuid.uuid4().hex}')
        options = f"TEMPLATE template0 ENCODING '{encoding}'"
        run(postgres, f'CREATE DATABASE {url.database} {options}')
        run(url, script)
        return url

    return create


@pytest.mark.parametrize('kind', ['date', 'timestamp', 'timestamptz', 'due'])
def test_dates_past_python_s_range_are_gaps(database, kind):
    url = database(f"""
        CREATE DOMAIN due AS date;
        CREATE TABLE plans (
            id int PRIMARY KEY, ends {kind}, closes time, town text,
            span daterange);
        INSERT INTO plans VALUES
            (1, '2020-01-02 00:00Z', '24:00', 'Köln', '[2020-01-01,infinity)'),
            (2, 'infinity', '01:00', 'Ulm', NULL),
            (3, '-infinity', NULL, 'Ulm', NULL),
            (4, '0044-03-15 BC', NULL, 'Ulm', NULL),
            (5, '20200-01-01', NULL, 'Ulm', NULL)""")
    url = url.update_query_dict({'options': '-ctimezone=UTC'})
    data = read_database(url, schema={'plans': Table(time=False)})
    plans = data['plans'].table
    assert plans['ends'].isna().tolist() == [False, True, True, True, True]
    assert plans['ends'][0] == pd.Timestamp('2020-01-02')
    assert plans['closes'][:2].tolist() == [86_400, 3_600]
    assert plans['town'][0] == 'Köln'
    assert any("'plans' has cells" in note for note in data.notes)


def test_text_that_is_not_utf8(database):
    url = database(
        """CREATE TABLE towns (id int PRIMARY KEY, name text);
        INSERT INTO towns VALUES (1, 'Köln'), (3, NULL),
            (2, convert_from('\\x44fc72656e', 'SQL_ASCII'))""",
        'SQL_ASCII',
    )
    names = read_database(url)['towns'].table['name']
    assert names.dropna().tolist() == ['Köln', 'Düren']


@pytest.mark.parametrize(
    ('view', 'cause'),
    [
        ('MATERIALIZED VIEW a AS TABLE b WITH NO DATA', 'not been populated'),
        ('VIEW a AS SELECT 1 / (id - 2) FROM b', 'division by zero'),
    ],
)
def test_a_view_that_fails_is_skipped(database, view, cause):
    url = database(
        f'CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1), (2);'
        f'CREATE {view}'
    )
    with pytest.warns(TableWarning, match=f"'a' is not used.*{cause}"):
        data = read_database(url)
    assert data.node_types == ['b']
    assert data['b'].node_id.tolist() == [1, 2]


@pytest.mark.filterwarnings('ignore:No link reaches')
def test_inherited_rows_are_read_once(database):
    url = database("""
        CREATE TABLE sales (id int PRIMARY KEY, price real);
        CREATE TABLE sales_old (PRIMARY KEY (id)) INHERITS (sales);
        CREATE TABLE sales_older () INHERITS (sales_old);
        CREATE TABLE gifts (wrap text, PRIMARY KEY (id)) INHERITS (sales);
        CREATE TABLE gifts_old () INHERITS (gifts);
        CREATE TABLE refunds (id int PRIMARY KEY, of int REFERENCES sales_old);
        INSERT INTO sales VALUES (1, 1);
        INSERT INTO sales_old VALUES (2, 2);
        INSERT INTO sales_older VALUES (3, 3);
        INSERT INTO gifts VALUES (4, 4, 'red');
        INSERT INTO gifts_old VALUES (5, 5, 'blue');
        INSERT INTO refunds VALUES (9, 2)""")
    data = read_database(url)
    ids = {name: data[name].node_id.tolist() for name in data.node_types}
    assert ids == {'gifts': [4, 5], 'refunds': [9], 'sales': [1, 2, 3]}
    assert edges_of(data) == {('refunds', 'of', 'sales'): [[0], [1]]}


@pytest.mark.parametrize('kind', ['citext', 'mail', 'text COLLATE anycase'])
def test_a_key_that_ignores_case(database, kind):
    url = database(f"""
        CREATE EXTENSION citext;
        CREATE DOMAIN mail AS citext;
        CREATE COLLATION anycase (
            provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE users (user_id {kind} PRIMARY KEY, age int);
        CREATE TABLE cards (user_id {kind} PRIMARY KEY REFERENCES users);
        CREATE TABLE buys (id int PRIMARY KEY, card {kind} REFERENCES cards);
        CREATE VIEW seen AS SELECT card AS user_id FROM buys;
        INSERT INTO users VALUES ('Al@x', 30), ('Bo@x', 40);
        INSERT INTO cards VALUES ('BO@X'), ('Al@x');
        INSERT INTO buys VALUES (1, 'BO@X'), (2, 'al@x'), (3, 'bo@x')""")
    data = read_database(
        url, schema={'seen': Table(links={'user_id': 'users'})}
    )
    assert data['users'].node_id.tolist() == ['Al@x', 'Bo@x']
    assert edges_of(data) == {
        ('cards', 'user_id', 'users'): [[0, 1], [1, 0]],
        ('buys', 'card', 'cards'): [[0, 1, 2], [0, 1, 0]],
        ('seen', 'user_id', 'users'): [[0, 1, 2], [1, 0, 1]],
    }


@pytest.mark.parametrize('block_bytes', [1, 1 << 20])
def test_copy_gives_the_cells_that_the_driver_does(
    database, monkeypatch, block_bytes
):
    url = database(r"""
        CREATE TYPE mood AS ENUM ('glad', 'sad');
        CREATE TABLE "a%s" (
            words text, code char(3), n bigint, r real, d float8, flag bool,
            whole numeric, part numeric, huge numeric, day date, at timestamp,
            zoned timestamptz, id uuid, m mood, ns int[], raw bytea, gap int);
        INSERT INTO "a%s" VALUES
            (E'\uFEFFa,"b"\r\n\nc', 'x', 9007199254740993, 0.1, '-inf', true,
             12.00, 0.25, 1e30, '2020-01-02', '2020-01-02 03:04:05.678',
             '2020-01-02 03:04+05:30', gen_random_uuid(), 'sad', '{1,2}',
             '\xff00', NULL),
            ('', 'NA', NULL, 'nan', 1e-300, NULL, NULL, 3, 1, NULL, NULL, NULL,
             NULL, NULL, NULL, NULL, NULL),
            (NULL, NULL, -1, NULL, 1 / 3.0, false, -5, 'nan', 2,
             '0001-01-01', '9999-12-31', '1999-07-01', NULL, 'glad', '{}', '',
             NULL);
        CREATE TABLE lone AS VALUES (NULL), ('\.'), (NULL), (''), (NULL)""")

    def read():
        tables = alchemy.read(url, lambda _: (), Notes())
        return [with_native_types(rows) for _, rows, _ in tables]

    def refuse(*_):
        raise UnreadableTableError

    with monkeypatch.context() as patch:
        patch.setattr(postgres_copy, '_BLOCK_BYTES', block_bytes)
        patch.setattr(alchemy, 'from_rows', None)
        copied = read()
    monkeypatch.setattr(alchemy, 'copy_rows', refuse)
    assert copied[0]['n'][0] == 2**53 + 1
    for found, expected in zip(copied, read(), strict=True):
        pd.testing.assert_frame_equal(found, expected)
