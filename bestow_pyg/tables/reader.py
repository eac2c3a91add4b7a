"""The one reader, which every function and command that reads goes through."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
from torch_geometric.data import Data, HeteroData

from bestow_pyg.tables.assembly.contents import (
    Contents,
    read_contents,
    settle_time_kind,
)
from bestow_pyg.tables.assembly.plain import build_plain
from bestow_pyg.tables.assembly.typed import build_typed
from bestow_pyg.tables.labels.masks import Labelling, read_labels
from bestow_pyg.tables.labels.suspects import warn_of_suspects
from bestow_pyg.tables.new_rows.database import DatabaseRowReader
from bestow_pyg.tables.new_rows.node_table import NodeRowReader
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.questions.survey import survey_with_labels
from bestow_pyg.tables.schema.options import Options
from bestow_pyg.tables.schema.stored import SourceSchema, TableSpec, TargetSpec
from bestow_pyg.tables.survey.as_of import apply_as_of
from bestow_pyg.tables.survey.database import survey_database, with_inputs
from bestow_pyg.tables.survey.node_tables.arguments import NodeTables
from bestow_pyg.tables.survey.node_tables.source import survey_node_tables
from bestow_pyg.tables.survey.opened import OpenTable, Survey
from bestow_pyg.tables.survey.series_links import (
    with_lone_table_named,
    with_value_tables,
    without_value_tables,
)


class Reader:
    """Learns a schema from a source, or applies one to a later source.

    A source is a :class:`NodeTables`, or anything that :func:`read_database`
    takes. Reading has three steps: survey the tables and their roles, parse
    each table, and assemble the graph.

    Args:
        options: What the user says. It overrides the schema's roles, but not
            its columns, types or classes.
        schema: That of an earlier source. By default it is learnt.
    """

    def __init__(
        self, options: Options, schema: SourceSchema | None = None
    ) -> None:
        if not isinstance(schema, SourceSchema | None):
            raise TypeError(
                f"like must be a model's table_options_ or a graph's "
                f'table_options, but it is a {type(schema).__name__}.'
            )
        self.options, self.schema = options, schema

    def read(self, source: Any) -> Data | HeteroData:
        """The graph, whose ``table_options`` is the schema of this source."""
        data = self._read(source)
        # Arrow would keep the memory of the cells, which a fit cannot use.
        pa.default_memory_pool().release_unused()
        return data

    def _read(self, source: Any) -> Data | HeteroData:
        like, notes = self.schema, Notes()
        found = self._survey(source, notes)
        contents = {x: read_contents(found.tables[x]) for x in found.tables}
        time_kind = settle_time_kind(contents.values(), like, notes)
        labels = self._read_labels(found, contents)
        build = build_plain if found.node_table else build_typed
        data = build(found, contents, labels.store, notes)
        if any(each.time for each in contents.values()):
            data.time_is_date = time_kind not in (None, 'number')
        data.table_options = SourceSchema(
            {x: _learn_table(found.tables[x], contents[x]) for x in contents},
            found.predicted,
            self._learn_target(labels),
            time_kind,
            found.node_table,
            found.labels,
            found.entities,
            found.asked_at,
            found.value_tables,
        )
        data.notes = list(notes)
        return data

    def _survey(self, source: Any, notes: Notes) -> Survey:
        options, like = self.options, self.schema
        is_node_table = isinstance(source, NodeTables)
        if like and is_node_table != bool(like.node_table):
            kind, call = ('a node table', 'read_tables')
            if is_node_table:
                kind, call = ('a database', 'read_database')
            raise ValueError(
                f'like comes from a model that was fitted on {kind}, so use '
                f'{call}.'
            )
        if is_node_table:
            return survey_node_tables(source, options, like, notes)
        if question := like.labels if like else options.labels:
            found = survey_with_labels(source, question, options, like, notes)
        else:
            own = like and without_value_tables(like)
            source = with_lone_table_named(source, options.ends, own)
            found = survey_database(source, options, own, notes)
            if options.as_of is not None:
                apply_as_of(found, options.as_of)
            found = with_value_tables(found, like, options.ends)
        return with_inputs(found)

    def _read_labels(
        self, found: Survey, contents: dict[str, Contents]
    ) -> Labelling:
        if found.predicted is None:
            return Labelling({}, found.target)
        table, own = found.tables[found.predicted], contents[found.predicted]
        ids = found.ids.get(table.name)
        keep_types = found.node_table is None or found.node_table.keep_types
        labels = read_labels(table, found.target, found.masks, ids, keep_types)
        if self.schema is None:
            warn_of_suspects(table, own, ids, labels.target)
        return labels

    def _learn_target(self, labels: Labelling) -> TargetSpec:
        """What a later source lacks of the target is still remembered."""
        if self.schema is None:
            return labels.spec
        saved, spec = self.schema.target, labels.spec
        return replace(
            spec,
            names=spec.names or saved.names,
            sample_weight=spec.sample_weight or saved.sample_weight,
        )


def row_reader(
    schema: SourceSchema, main: str | None
) -> NodeRowReader | DatabaseRowReader:
    """What applies ``schema`` to a few rows, by default those of ``main``."""
    if schema.node_table is None:
        return DatabaseRowReader(schema, main)
    return NodeRowReader(schema)


def _learn_table(table: OpenTable, contents: Contents) -> TableSpec:
    roles, saved = table.roles, table.saved
    needed = {*roles.time_columns, *table.link_types}
    types = {x: kind for x, kind in roles.column_types.items() if x in needed}
    roles = replace(
        roles,
        known_later=contents.known_later,
        known_upfront=[
            *filter(
                roles.is_known_upfront, [*contents.types, *roles.time_columns]
            )
        ],
        drop=[],
        column_types=types,
    )
    others = [name for name in table.columns if name not in contents.types]
    return TableSpec(
        roles,
        contents.types,
        saved.categories if saved else contents.categories,
        saved.other_columns if saved else others,
        0 if contents.x is None else contents.x.size(1),
        table.parser.file_format,
    )
