"""Predictions for the rows of a graph that keeps changing."""

import os
import threading
from contextlib import ExitStack
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.batches import as_one_graph
from bestow_pyg.data.keyed import KEY, KeyedRows
from bestow_pyg.links.model import LinkModel
from bestow_pyg.serialization import load_folder, save_folder
from bestow_pyg.serialization.plain import from_plain, to_plain
from bestow_pyg.serving.growing.changes import Changes, NeedsRebuildError
from bestow_pyg.serving.held.event_labels import Relabeller
from bestow_pyg.serving.held.forgetting import (
    check_forgets,
    without_missing_parents,
    without_unheld_levels,
)
from bestow_pyg.serving.held.matching import hold
from bestow_pyg.serving.held.readers import reader_for
from bestow_pyg.serving.held.sent import (
    check_links,
    plan_edits,
    warn_of_unheld,
)
from bestow_pyg.serving.held.table import NUMBER, Edit, HeldTable
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.serving.reasons.explain import tabulate_reasons
from bestow_pyg.serving.reasons.explainer import Explainer, Typical
from bestow_pyg.serving.reasons.lookup import HeldLookup
from bestow_pyg.serving.served import ServedGraph, count_labels
from bestow_pyg.serving.served_links import ServedLinks
from bestow_pyg.serving.window import Window, with_unnamed_rows_keyed
from bestow_pyg.stacking.inference.outputs import tabulate
from bestow_pyg.stacking.inference.shift.profile import warn_of
from bestow_pyg.stacking.plan.arguments import pick_resources
from bestow_pyg.stacking.presets import check_count
from bestow_pyg.tables import SourceSchema
from bestow_pyg.utils.locks import ReadWriteLock
from bestow_pyg.utils.warn import warn


class Predictor:
    """Holds a graph, and predicts rows from their neighbourhood.

    Building one costs about as much as ``model.predict(data)``. After that,
    the cost of most calls depends on the rows that they bring and not on the
    size of the graph. On a dated graph, the answers equal those of
    ``model.predict`` on all rows that it holds. On an undated graph they are
    close. docs/in-use.md says how close, and which changes cost more.

    It is thread-safe. Predictions run side by side, and see each change whole
    or not at all. A call that raises has changed nothing.

    Args:
        model: A fitted ``StackedEnsemble`` or ``LinkEnsemble``. It is not
            modified.
        data: The graph so far. It is not modified.
        known_mask: The labels of ``data`` that may be used, as in ``predict``.
    """

    def __init__(
        self,
        model: BaseEstimator,
        data: Data | HeteroData,
        *,
        known_mask: Tensor | None = None,
    ) -> None:
        check_is_fitted(model, 'fitted_')
        resources = pick_resources(model.device, model.checkpoint_dir)
        if not isinstance(fitted := model.fitted_, LinkModel):
            if fitted.edges:
                raise ValueError(
                    'Predictor is for labels on nodes or on rows, but this '
                    'model has them on edges. Read the edges as a table with '
                    'read_database, and fit on that.'
                )
            held = hold(fitted, as_one_graph(data), resources, known_mask)
            self._start(ServedGraph(*held, resources))
        elif known_mask is None:
            self._start(ServedLinks.of(fitted, data, model.top, resources))
        else:
            raise ValueError(
                'A model of links has no labels to mask. Leave known_mask out.'
            )

    @property
    def table_options(self) -> SourceSchema | None:
        """How its rows are read, if they came from tables."""
        return self._intake.options

    def predict(self, rows: Any, edges: Any = None) -> pd.DataFrame:
        """Predicts ``rows`` as if they had been added, without adding them.

        It raises ``ShiftWarning`` if the latest rows that it has answered
        differ from those that gave the model's score.

        Args:
            rows: In the same form as the fitted data: a frame or a path if
                that was read from tables, or else a tensor or a ``Data``. With
                several tables it may be a dict of them, by name.
            edges: The edges of ``rows``: an edge table, or an ``edge_index``
                in which the new rows have the next free numbers.

        Returns:
            The columns of ``predict_table``, with one row for each given.

        For a model of links, ``rows`` has a column ``source`` of ids, and gets
        the table of ``recommend``. With a ``target`` too, and perhaps a
        ``time``, each pair gets its ``score``. A list of sources, or
        ``[2, E]`` pairs, will do.
        """
        intake = self._intake
        with self._lock.reading(), torch.inference_mode():
            if isinstance(self._served, ServedLinks):
                return self._served.predict(rows, edges)
            sent, edits, trial, changes, held = self._tried(rows, edges)
            asked = trial.numbers[intake.predicted].values[held]
            local = trial.local_pass(asked, changes)
            prediction = local.predict(local.numbers.searchsorted(asked))
            answered = trial.held.tables[intake.predicted].take(held)
            seen = {x: y.cells for x, y in edits.items() if y.cells}
            shifts = self._window.add(
                with_unnamed_rows_keyed(
                    intake,
                    seen | {intake.predicted: answered},
                    [name for name in sent if not sent[name].is_named],
                ),
                self._served.held,
            )
        if shifts is not None:
            warn_of(shifts, 'predictor.check()')
        ids = sent[intake.predicted].ids or answered[NUMBER].tolist()
        return tabulate(prediction, intake.model.target, ids, None)

    def explain(
        self,
        rows: Any,
        edges: Any = None,
        *,
        top: int = 5,
        describe: bool = False,
    ) -> pd.DataFrame:
        """The reasons for :meth:`predict`'s answers, as ``model.explain``."""
        check_count('top', top, 1)
        predicted = self._intake.predicted
        with self._lock.reading(), torch.inference_mode():
            self._graph('explain')
            sent, _, trial, changes, held = self._tried(rows, edges)
            if (served := self._graph('explain')) not in self._typical:
                twin = served.fork()
                self._typical[served] = Typical(twin.growing, HeldLookup(twin))
            asked = trial.numbers[predicted].values[held]
            local = trial.local_pass(asked, changes)
            local.keep_in_caches()
            answers = local.predict(local.numbers.searchsorted(asked)).values
            numbers = trial.held.tables[predicted].numbers.values[held]
            ids = sent[predicted].ids or numbers.tolist()
            named = [(row, ids[at]) for at, row in enumerate(asked.tolist())]
            explainer = Explainer(
                trial.growing,
                HeldLookup(trial),
                self._typical[served],
                changes,
            )
            return tabulate_reasons(
                explainer, named, ids, answers, top, describe
            )

    def update(
        self, rows: Any, edges: Any = None, *, keep_duplicates: bool = False
    ) -> None:
        """Adds rows and edges, or replaces those that it holds.

        The arguments are those of :meth:`predict`, and ``rows`` may be
        ``None``. A held row needs only its id and what has changed, such as
        its label. A link to a row that has not come yet waits for it.

        Args:
            keep_duplicates: Whether a row that has no id, and equals a held
                one, is added. By default it is taken as sent twice.
        """
        with self._changing, torch.inference_mode():
            intake, held = self._intake, self._served.held
            sent = self._reader.read(rows, edges, held, False)
            _, edits = plan_edits(
                intake,
                held,
                sent,
                with_labels=not intake.is_of_links,
                duplicates='keep' if keep_duplicates else 'warn',
            )
            if count_labels(edits.get(intake.predicted, Edit())) and not any(
                'labels' in x.needs
                for x in intake.model.stack.blends[0].weights
            ):
                warn(
                    'Nothing in the chosen blend reads labels, so these '
                    'change no answer. Fit again to learn from them.'
                )
            self._commit(edits)

    def remove(self, rows: Any, edges: Any = None) -> None:
        """Removes rows and edges. It warns of any that it does not hold.

        Args:
            rows: As in :meth:`update`, but their ids are enough; for tensors,
                their numbers. A row with no id is named by all its cells.
            edges: Their ends and, if edges have times, those. A removed row's
                edges go with it.
        """
        with self._changing, torch.inference_mode():
            held = self._served.held
            sent = self._reader.read(rows, edges, held, True)
            keys = {x: y[KEY] for x, y in self._intake.read(sent).items()}
            warn_of_unheld(self._intake, held, keys)
            edits = held.plan_removal(keys)
            if self._intake.predicted in edits:
                check_forgets(self._intake.model)
            gone = {x: held.tables[x].take(edits[x].removed) for x in edits}
            self._commit(edits)
            # No prediction that began before the removal may still add to it.
            with self._lock.writing():
                self._window.forget(keys, gone)

    def check(self) -> pd.DataFrame:
        """As ``model.check``, on the latest 500 rows that it has answered."""
        if self._graph('check').intake.model.profile is None:
            raise ValueError(
                'This model was saved by a release that kept no profile of '
                'its rows, so there is nothing to compare with. Fit it again.'
            )
        with self._changing, torch.inference_mode():
            served = self._graph('check')
            resources = served.growing.resources
            return self._window.check(
                served.held.fork(), served.hubs, resources
            )

    def save(self, path: str | os.PathLike) -> None:
        """Writes a folder with the model and all rows that it holds.

        After changes to an undated graph it first builds the graph afresh, as
        :meth:`load` will, so that the two answer alike.
        """
        with self._changing, torch.inference_mode():
            served, intake = self._served, self._served.intake
            if isinstance(served, ServedLinks):
                own: dict[str, Any] = {'top': served.top}
            else:
                if not (served.is_fresh or intake.model.is_dated):
                    self._swap(served := served.rebuilt({}))
                own = {'hubs': served.hubs}
            held = served.held.tables
            cells = {name: table.all_cells() for name, table in held.items()}
            cells = without_missing_parents(cells, served.held)
            content = own | {
                'intake': without_unheld_levels(intake, [*cells.values()]),
                'tables': {
                    name: (to_plain(cells[name]), table.next_number)
                    for name, table in held.items()
                },
                'window': self._window.to_plain(served.held),
            }
            save_folder({'predictor': content}, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        *,
        trust: bool = False,
        device: Any = 'auto',
    ) -> Self:
        """Opens a folder from :meth:`save`, at the cost of building one.

        Args:
            trust: Allow pickles, which run code. Only a user's own learner or
                metric is saved as one.
        """
        if (content := load_folder(path, trust).get('predictor')) is None:
            raise ValueError(
                f'{path} holds a model, but no Predictor. Load the model, and '
                f'pass it with its data to Predictor(model, data).'
            )
        intake, self = content['intake'], cls.__new__(cls)
        tables = {
            name: HeldTable(from_plain(cells), next_number)
            for name, (cells, next_number) in content['tables'].items()
        }
        held = HeldTables(intake.layouts, tables)
        resources = pick_resources(device, None)
        self._start(
            ServedLinks(intake, held, content['top'], resources)
            if intake.is_of_links
            else ServedGraph(intake, held, content['hubs'], resources)
        )
        self._window = Window(intake, held, content['window'])
        return self

    def _graph(self, call: str) -> ServedGraph:
        if isinstance(self._served, ServedLinks):
            raise ValueError(
                f'{call} is for the predictions of a StackedEnsemble, but '
                f'this Predictor has a model of links.'
            )
        return self._served

    def _start(self, served: ServedGraph | ServedLinks) -> None:
        self._intake = intake = served.intake
        self._served, self._window = served, Window(intake, served.held)
        self._reader = reader_for(
            intake.model, intake.options, intake.predicted, intake.is_hetero
        )
        self._relabel = None
        if not intake.is_of_links and intake.options and intake.options.labels:
            self._relabel = Relabeller(intake, self._reader, served.held)
        self._typical = WeakKeyDictionary[ServedGraph, Typical]()
        # Changes take turns, and shut predictions out only while they write.
        self._changing, self._lock = threading.Lock(), ReadWriteLock()

    def _tried(
        self, rows: Any, edges: Any
    ) -> tuple[dict[str, KeyedRows], Edits, ServedGraph, Changes, np.ndarray]:
        """A graph with the call's rows, and where it holds those asked for."""
        intake, served = self._intake, self._graph('predict')
        sent = self._reader.read(rows, edges, served.held, False)
        if intake.predicted not in sent:
            raise ValueError(
                f'Expected at least one row of {intake.predicted} to '
                f'predict, but got none. To add others, call update.'
            )
        # Without time, one row's label could reach another's answer.
        cells, edits = plan_edits(
            intake, served.held, sent, intake.model.is_dated
        )
        if relabel := self._relabel:
            asked = cells[intake.predicted]
            now = relabel.time_for(served.held, _now(served), asked['time'])
            if now != _now(served):
                served = self._moved(served, relabel, now)
                cells, edits = plan_edits(intake, served.held, sent, True)
            edits = relabel(served.held, edits, now, asked[KEY])
        trial, changes = served.tried(edits)
        check_links(intake, trial.held, cells)
        table = trial.held.tables[intake.predicted]
        held = table.match(cells[intake.predicted][KEY])
        return sent, edits, trial, changes, held

    def _moved(
        self, served: ServedGraph, relabel: Relabeller, now: float
    ) -> ServedGraph:
        """The graph whose labels are counted back from ``now``."""
        held = served.held.fork()
        held.apply(relabel.moved(held, _now(served), now), ExitStack())
        intake, resources = served.intake, served.growing.resources
        moved = ServedGraph(intake.asked_at(now), held, served.hubs, resources)
        # Later calls will ask about this time too. The caller's read lock
        # keeps any change from being lost.
        is_kept = now > _now(served) and relabel.is_recorded(held, now)
        if is_kept and self._changing.acquire(blocking=False):
            self._served = moved
            self._changing.release()
        return moved

    def _commit(self, edits: Edits) -> None:
        if not edits:
            return
        if self._relabel:
            served = self._graph('update')
            edits = self._relabel(served.held, edits, _now(served))
        try:
            with self._lock.writing():
                self._served.commit(edits)
        except NeedsRebuildError:
            self._swap(self._served.rebuilt(edits))

    def _swap(self, served: ServedGraph | ServedLinks) -> None:
        with self._lock.writing():
            self._served = served


def _now(served: ServedGraph) -> float:
    """The time from which the held labels of an ``EventLabels`` count back."""
    options = served.intake.options
    assert options is not None and options.asked_at is not None
    return options.asked_at
