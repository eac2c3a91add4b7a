"""Any order of adds, replacements, removals, saves and loads."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from bestow_pyg import Predictor, Table, read_database, read_tables
from tests.serving.test_predictor import TOP_LAYER, town
from tests.serving.test_predictor_typed import library
from tests.stacking.timeline.test_time import shop
from tests.toys import graph, trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning', 'ignore::bestow_pyg.ShiftWarning'
)


class Case:
    """Tables, of which a predictor holds a changing part.

    Attributes:
        varied: By table, the columns whose cells a replacement changes.
        names: By table, the columns that name a row. Others have ``id``.
    """

    names = {}  # noqa: RUF012
    tolerance = 1e-3

    def send(self, call, name, rows):
        call({name: rows})

    def remove(self, predictor, held, name, rows):
        self.send(predictor.remove, name, rows[self.names.get(name, ['id'])])
        held[name] = held[name].drop(rows.index, errors='ignore')

    def ask(self, predictor, rows):
        return predictor.predict(rows[self.names.get('rows', ['id'])])


class Shop(Case):
    """Dated rows and events, undated lines and users, and a table of edges."""

    def __init__(self):
        self.tables = tables = shop(0, 200)
        tables['lines'] = tables['lines'].drop(columns='at')
        tables['events'] = tables['events'].drop(columns='item')
        tables['users'] = pd.DataFrame({'id': range(12), 'age': range(12)})
        self.names = {'follows': [*tables['follows']]}
        self.varied = {
            'rows': ['x', 'y', 'outcome', 'user', 'kind', ['at', 'known']],
            'events': ['amount', 'at', 'user'],
            'lines': ['w', 'event'],
            'follows': ['w', 'at'],
            'users': ['age'],
        }

    def read(self, tables, like=None):
        if like:
            return read_database(tables, like=like)
        users = {'user': 'users'}
        roles = {
            'rows': {
                'time': 'at',
                'links': users | {'peer': 'users'},
                'known_later': ['outcome'],
                'known_at': 'known',
            },
            'events': {'time': 'at', 'links': users},
            'lines': {'links': {'event': 'events', 'owner': 'users'}},
            'follows': {
                'key': (),
                'time': 'at',
                'links': {'a': 'users', 'b': 'users'},
            },
            'users': {},
        }
        return read_database(
            {x: Table(tables[x], **{'key': 'id'} | roles[x]) for x in tables},
            table='rows',
            target='y',
        )


class Series(Case):
    def __init__(self):
        rng = np.random.default_rng(0)
        shops, weeks = np.divmod(np.arange(240), 40)
        rows = pd.DataFrame({'shop': shops, 'week': weeks})
        rows['price'] = rng.normal(size=240)
        rows['y'] = 3 * shops + weeks % 4 - rows['price'] + rng.random(240)
        self.tables, self.varied = {'rows': rows}, {'rows': ['price', 'y']}
        self.names = {'rows': ['shop', 'week']}

    def read(self, tables, like=None):
        if like:
            return read_database(tables, like=like)
        rows = Table(tables['rows'], key=['shop', 'week'], time='week')
        return read_database({'rows': rows}, target='y')


class Library(Case):
    """Tables without time."""

    def __init__(self):
        rows, writers, loans = library()
        rows.loc[::3, 'sales'] = np.nan
        self.tables = {'rows': rows, 'writers': writers, 'loans': loans}
        self.varied = {
            'rows': ['pages', 'writer', 'sales'],
            'writers': ['age'],
            'loans': ['days', 'book'],
        }
        self.tolerance = 0.05 * rows['sales'].std()

    def read(self, tables, like=None):
        if like:
            return read_database(tables, like=like)
        links = {
            'rows': {'writer': ('writers', 'code')},
            'loans': {'book': 'rows'},
        }
        return read_database(
            {
                x: Table(tables[x], key='id', links=links.get(x))
                for x in tables
            },
            target='sales',
        )


class Town(Case):
    """A node table with an edge table, and any links that the reader makes."""

    def __init__(self, is_dated, **links):
        rng, rows = np.random.default_rng(0), town()
        ends = np.unique(np.sort(rng.integers(200, size=(500, 2))), axis=0)
        edges = pd.DataFrame(rows['id'].to_numpy()[ends], columns=['a', 'b'])
        edges['weight'] = rng.integers(1, 4, len(edges))
        self.varied = {'rows': ['area', 'price', 'east'], 'edges': ['weight']}
        self.options = links | {'target': 'price'}
        self.names = {'edges': ['a', 'b']}
        if is_dated:
            rows['at'] = rng.permutation(200)
            edges['at'] = rows['at'].to_numpy()[ends].max(1)
            self.options |= {'time': 'at', 'edge_time': 'at'}
            self.varied['rows'].append('at')
            self.names['edges'].append('at')
        else:
            rows.loc[::3, 'price'] = np.nan
            self.tolerance = 0.05 * rows['price'].std()
        self.tables = {'rows': rows, 'edges': edges}

    def read(self, tables, like=None):
        options = {'like': like} if like else self.options
        return read_tables(*tables.values(), **options)

    def send(self, call, name, rows):
        call(rows) if name == 'rows' else call(None, rows)

    def remove(self, predictor, held, name, rows):
        if name == 'rows':
            gone = held['rows']['id'][held['rows'].index.isin(rows.index)]
            is_gone = held['edges'][['a', 'b']].isin([*gone]).any(axis=1)
            held['edges'] = held['edges'][~is_gone]
        super().remove(predictor, held, name, rows)


class Tensors(Town):
    """Frames stand for the tensors here, with ``n_id`` as the id."""

    def __init__(self, is_dated):
        data = graph(size=200)
        rows = pd.DataFrame(data.x.numpy(), columns=['u', 'v', 'w'])
        rows = rows.assign(id=range(200), y=data.y.numpy())
        ends = data.edge_index.unique(dim=1).T.numpy()
        self.varied = {'rows': ['u', 'y'], 'edges': []}
        self.names = {'edges': ['a', 'b']}
        if is_dated:
            rows['at'] = np.random.default_rng(0).permutation(200)
            self.varied['rows'].append('at')
        else:
            rows.loc[::3, 'y'] = np.nan
            self.tolerance = 0.05 * rows['y'].std()
        edges = pd.DataFrame(ends, columns=['a', 'b'])
        self.tables = {'rows': rows, 'edges': edges}

    def nodes(self, rows):
        data = Data(n_id=torch.tensor(rows['id'].to_numpy()))
        if 'y' in rows:
            data.x = torch.tensor(rows[['u', 'v', 'w']].to_numpy())
            data.y = torch.tensor(rows['y'].to_numpy())
            data.train_mask = ~data.y.isnan()
        if 'at' in rows:
            data.time = torch.tensor(rows['at'].to_numpy())
        return data

    def start(self, held):
        """An ``edge_index`` cannot name a node that is not there."""
        is_held = held['edges'][['a', 'b']].isin([*held['rows']['id']])
        return held | {'edges': held['edges'][is_held.all(axis=1)]}

    def read(self, tables, like=None):
        rows, edges = self.start(tables).values()
        data, places = self.nodes(rows), pd.Index(rows['id']).get_indexer
        data.node_id = data.pop('n_id')
        data.edge_index = torch.tensor(
            np.stack([places(edges['a']), places(edges['b'])])
        )
        return data

    def send(self, call, name, rows):
        if name == 'rows':
            call(self.nodes(rows))
        else:
            call(None, rows.to_numpy().T.copy())

    def ask(self, predictor, rows):
        return predictor.predict(self.nodes(rows[['id']]))


CASES = {
    'database': Shop,
    'series': Series,
    'dated table': lambda: Town(True),
    'dated link_by': lambda: Town(True, link_by=['agent']),
    'dated link_nearest': lambda: Town(True, link_nearest=['east', 'north']),
    'dated tensors': lambda: Tensors(True),
    'undated database': Library,
    'table': lambda: Town(False, link_by=['agent']),
    'link_nearest': lambda: Town(False, link_nearest=['east', 'north']),
    'tensors': lambda: Tensors(False),
}


def varied(case, name, rows, rng):
    """The rows, with other rows' values in one of their columns."""
    if not (choices := case.varied[name]):
        return rows
    columns = [*np.atleast_1d(choices[rng.integers(len(choices))])]
    other = case.tables[name].sample(len(rows), random_state=rng)[columns]
    if columns == ['at'] and isinstance(case, Town):
        # No two rows may have the same time, as ties have no order.
        other += rng.random(other.shape)
    if columns in (['y'], ['price']) and rng.random() < 0.3:
        other *= np.nan
    return rows.assign(**other.set_axis(rows.index))


def change(case, predictor, held, rng):
    """Makes one change to both, and sends it once or twice."""
    name = rng.choice([*held])
    kind = rng.choice(['add', 'replace', 'remove'], p=[0.45, 0.3, 0.25])
    absent = case.tables[name].drop(held[name].index)
    source = absent if kind == 'add' and len(absent) else held[name]
    rows = source.sample(
        min(len(source), rng.integers(1, 4)), random_state=rng
    )
    is_keyless = case.names.get(name) == [*rows]
    for _ in range(rng.integers(1, 3)):
        if kind == 'remove' or (kind == 'replace' and is_keyless):
            case.remove(predictor, held, name, rows)
    if kind == 'remove':
        return
    rows = varied(case, name, rows, rng) if kind == 'replace' else rows
    for _ in range(rng.integers(1, 3)):
        case.send(predictor.update, name, rows)
    others = held[name].drop(rows.index, errors='ignore')
    held[name] = pd.concat([others, rows]).sort_index()


def play(name, seed, folder, steps=16, every=8):
    case, rng = CASES[name](), np.random.default_rng(seed)
    model = trainer(preset=TOP_LAYER).fit(case.read(case.tables))
    like = model.table_options_
    held = {x: y[: len(y) * 9 // 10] for x, y in case.tables.items()}
    if isinstance(case, Tensors):
        held = case.start(held)
    predictor = Predictor(model, case.read(held, like))
    for step in range(1, steps + 1):
        change(case, predictor, held, rng)
        if rng.random() < 0.1:
            predictor.save(folder)
            predictor = Predictor.load(folder)
        if step % every == 0:
            data = case.read(held, like)
            found = case.ask(predictor, held['rows'])['prediction']
            if not model.fitted_.is_dated:
                known = (
                    data if 'y' in data.stores[0] else data['rows']
                ).train_mask
                expected = model.predict_table(data, known_mask=known)[
                    'prediction'
                ]
                # A labelled row's answer depends on the fold that it is in.
                asked = ~known.numpy()[: len(found)]
                apart = np.sqrt(np.mean((found - expected)[asked] ** 2))
            else:
                expected = model.predict_table(data)['prediction']
                apart = abs(found - expected).max()
            assert len(found) == len(expected)
            assert apart < case.tolerance, step


@pytest.mark.parametrize('name', CASES)
def test_any_changes_give_the_answers_on_the_final_tables(
    name, sizes, tmp_path
):
    sizes(events_a_checkpoint=2)
    play(name, 0, tmp_path)


@pytest.mark.parametrize('name', ['database', 'dated link_by'])
def test_edges_of_the_first_data_wait_for_their_missing_ends(name):
    case = CASES[name]()
    data = case.read(case.tables)
    model, ends = (
        trainer().fit(data),
        'users' if name == 'database' else 'rows',
    )
    first = case.tables | {ends: case.tables[ends][:-4]}
    predictor = Predictor(model, case.read(first, model.table_options_))
    case.send(predictor.update, ends, case.tables[ends][-4:])
    rows = case.tables['rows']
    found = case.ask(predictor, rows)['prediction']
    expected = model.predict_table(data)['prediction']
    assert abs(found - expected).max() < 1e-3


@pytest.mark.parametrize('link_by', [None, ['agent']])
def test_a_new_row_displaces_the_links_to_farther_ones(link_by):
    case = Town(False, link_nearest=['east', 'north'], link_by=link_by)
    rows, edges = case.tables.values()
    # These are given edges as well as links, and stay when the links go.
    near = read_tables(rows[:190], link_nearest=['east', 'north']).edge_index
    near = pd.DataFrame(rows['id'].to_numpy()[near.T[::9]], columns=['a', 'b'])
    tables = {'rows': rows, 'edges': pd.concat([edges, near.assign(weight=1)])}
    data = case.read(tables)
    model = trainer().fit(data)
    first = case.read(tables | {'rows': rows[:190]}, model.table_options_)
    predictor = Predictor(model, first)
    for start in 190, 191, 195:
        predictor.predict(rows[start:])
        predictor.update(rows[start : start + 5])

    def degrees(served):
        growing, numbers = served.growing, served.numbers['nodes'].values
        return growing.degree(growing.steps_from('nodes'), numbers).tolist()

    assert not predictor._served.is_fresh
    assert degrees(predictor._served) == degrees(predictor._served.rebuilt({}))


def test_a_row_of_a_series_without_ids_is_named_by_its_series_and_time():
    rows = Series().tables['rows']
    data = read_tables(rows, target='y', time='week', link_by='shop')
    predictor = Predictor(model := trainer().fit(data), data)
    last = rows[-1:].assign(price=3.0, y=-20.0)
    for _ in range(2):
        predictor.update(last, keep_duplicates=True)
    new = last.assign(week=40, y=np.nan)
    final = read_tables(
        pd.concat([rows[:-1], last, new]), like=model.table_options_
    )
    expected = model.predict_table(final)['prediction'].iloc[-1]
    found = predictor.predict(new)['prediction'].item()
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_removed_nodes_own_events_do_not_keep_its_table_recent(tmp_path):
    play('dated tensors', 1, tmp_path, steps=5, every=5)


@pytest.mark.slow
@pytest.mark.parametrize('name', CASES)
def test_each_of_many_changes_does(name, sizes, tmp_path):
    sizes(events_a_checkpoint=2)
    play(name, 1, tmp_path, steps=50, every=1)
