"""Standard graph file formats, each read by networkx or SciPy."""

import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from xml.parsers import expat

import pandas as pd
import scipy

from bestow_pyg.tables.cells.sheets import check_memory
from bestow_pyg.tables.cells.text import to_text
from bestow_pyg.tables.notes import Notes, listing, quote
from bestow_pyg.tables.sources.graphs.networks import (
    GraphTables,
    from_matrix,
    from_networkx,
)

# Atomic groups, since Python before 3.11.5 mismatches possessive ones.
_COMMENTS = r'(?>(?:[ \t]*(?:[#%].*)?\r?\n)*)'
# How each format starts. A file's suffix is too often .txt to go by.
_OPENINGS = {
    'Matrix Market': r'(?i:%%?MatrixMarket\s)',
    'Pajek': _COMMENTS + r'\s*(?i:\*(?:network|vertices)\b)',
    'GML': _COMMENTS + r'(?>(?:\s*\w+[ \t]+(?:"[^"]*"|[\d.]+))*)\s*graph\s*\[',
    'node-link JSON': r'\s*\{\s*"\w+"\s*:',
    'networkx edge list': _COMMENTS
    + r'[^\s,;{]+[ \t,;][^\s,;{]+[ \t,;]\{[\'}]',
    'networkx adjacency list': _COMMENTS + r'(?>(?:\S+ \d+\r?\n)+)\S+ \{[\'}]',
    'DOT': r'(?>(?:\s*//.*)*)\s*(?:strict )?(?:di)?graph\b[^\n,;]*\s*\{',
}
_SAMPLE_LENGTH = 20_000
_BYTES_PER_NODE = 50


def read_xml(content: bytes, name: str, notes: Notes) -> GraphTables | None:
    """GraphML or GEXF; ``None`` if ``content`` is not XML."""
    root = xml_root(content, name)
    if root is None:
        return None
    import networkx as nx

    readers = {'graphml': nx.read_graphml, 'gexf': nx.read_gexf}
    if root not in readers:
        raise ValueError(
            f'{name} is XML that starts with {quote(root)}. Expected GraphML, '
            f'GEXF or a table. Export it as one of those.'
        )
    if re.search(rb'</graph>\s*<graph[\s>]', content):
        raise ValueError(
            f'{name} holds several graphs, one after another. Expected one. '
            f'Save them as one graph, or each in a file of its own.'
        )
    if len(re.findall(rb'<graph[\s>]', content)) > 1:
        notes.warn(
            f'{name} holds nested graphs, and only the outer one is sure '
            f'to be read. Save it as one flat graph.'
        )
    return _guarded(
        name,
        'GraphML' if root == 'graphml' else 'GEXF',
        lambda: from_networkx(readers[root](io.BytesIO(content)), name, notes),
    )


def xml_root(content: bytes, name: str) -> str | None:
    """The first tag. Refuses entity definitions before any can be used."""

    def refuse_definitions(*doctype: object) -> None:
        if doctype[-1]:
            raise ValueError(
                f'{name} has definitions of its own in its DOCTYPE. Such '
                f'entities can read other files or fill the memory, so they '
                f'are refused. Remove the DOCTYPE.'
            )

    def stop(tag: str, _: object) -> None:
        raise StopIteration(tag.rpartition(':')[2])

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_definitions
    parser.StartElementHandler = stop
    try:
        with suppress(expat.ExpatError, LookupError):
            parser.ParseFile(io.BytesIO(content))
    except StopIteration as found:
        # A table may start with a cell such as <b>id</b>, or <TICKER>.
        is_graph = found.value in ('graphml', 'gexf')
        if is_graph or content.lstrip().startswith(b'<?xml'):
            return found.value
    return None


def may_be_graph(text: str) -> bool:
    """Whether the text starts as XML or a standard format does."""
    sample = text[:_SAMPLE_LENGTH]
    return any(re.match(x, sample) for x in (r'\s*<', *_OPENINGS.values()))


def read_text(text: str, name: str, notes: Notes) -> GraphTables | None:
    """The graph in ``text``; ``None`` if it is in no standard format."""
    for kind, opening in _OPENINGS.items():
        if not re.match(opening, text[:_SAMPLE_LENGTH]):
            continue
        # With no attribute it is a plain table, which is quicker to read.
        if kind == 'networkx edge list' and "{'" not in text:
            return None
        if kind not in _READERS:
            raise ValueError(
                f'{name} is in the {kind} format, which is not read. Save it '
                f'as GraphML, or pass it as a networkx graph.'
            )
        notes.append(f'{name} is read as {kind}.')
        reader = _READERS[kind]
        return _guarded(name, kind, lambda: reader(text, name, notes))  # noqa: B023
    return None


def _guarded(
    name: str, kind: str, read: Callable[[], GraphTables]
) -> GraphTables:
    try:
        return read()
    except MemoryError:
        raise
    # The libraries meet a damaged file with errors of every type.
    except Exception as error:
        if isinstance(error, Warning):
            raise
        raise ValueError(
            f'{name} is not readable as {kind} ({type(error).__name__}: '
            f'{error!s:.300}). Mend it, or export it again.'
        ) from error


def _matrix_market(text: str, name: str, notes: Notes) -> GraphTables:
    # Some archives start the banner with one mark, where two are due.
    content = f'%%MatrixMarket{text.lstrip("%")[12:]}\n'.encode()
    size, _, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
    check_memory(name, _BYTES_PER_NODE * size // 10 + entries)
    return from_matrix(scipy.io.mmread(io.BytesIO(content)), name)


def _gml(text: str, name: str, notes: Notes) -> GraphTables:
    import networkx as nx

    # networkx refuses a repeated edge unless the file says that it has them.
    if not re.search(r'\bmultigraph\s+1', text):
        text = re.sub(r'\bmultigraph\s+0', '', text, count=1)
        text = re.sub(r'\bgraph\s*\[', 'graph [ multigraph 1 ', text, count=1)
    network = from_networkx(nx.parse_gml(text, label=None), name, notes)
    nodes, edges = network.nodes.cells, network.edges.cells
    # In GML 'value' is the usual name of a weight.
    if 'weight' not in edges and 'value' in edges:
        values = pd.to_numeric(edges['value'], errors='coerce')
        if (values >= 0).all():
            edges = edges.rename(columns={'value': 'weight'})
    numbers = nodes['id']
    if 'label' in nodes and to_text(nodes['label']).replace(
        '', None
    ).nunique() == len(nodes):
        nodes = nodes.assign(id=nodes['label']).drop(columns='label')
    return GraphTables(
        replace(network.nodes, cells=nodes),
        replace(network.edges, cells=edges),
        aliases=[numbers],
    )


def _pajek(text: str, name: str, notes: Notes) -> GraphTables:
    """networkx reads one section of edges, so each is passed by itself."""
    import networkx as nx

    sections: list[list[str]] = []
    for line in map(str.strip, text.splitlines()):
        if line.startswith('*'):
            sections.append([line])
        elif sections and line and not line.startswith('%'):
            sections[-1].append(line)
    graph = nx.MultiDiGraph()
    vertices: list[str] = []
    for title, *lines in sections:
        kind = title.split()[0].lower()
        if kind == '*vertices' and not vertices:
            size = int(title.split()[1])
            check_memory(name, _BYTES_PER_NODE * size)
            listed = {
                line.split()[0]: line
                for line in lines
                if len(line.split()) > 1
            }
            numbers = map(str, range(1, size + 1))
            vertices = [f'*vertices {size}']
            vertices += [listed.get(n, f'{n} {n}') for n in numbers]
            # networkx numbers the vertices from 0 where it was told to.
            if len(lines) == len(listed) == size:
                vertices[1:] = lines
            graph.update(nodes=nx.parse_pajek(vertices).nodes(data=True))
            if len(graph) < size:
                raise ValueError('two vertices have the same label')
        elif kind in ('*arcs', '*edges', '*matrix', '*arcslist', '*edgeslist'):
            if kind.endswith('list'):
                rows = map(str.split, lines)
                lines = [f'{u} {v}' for u, *others in rows for v in others]
            part = nx.parse_pajek([*vertices, kind, *lines])
            if len(part) > len(graph):
                raise ValueError('an edge names a vertex that is not listed')
            links = part.to_directed().edges(data=True)
            graph.add_edges_from(links)
        elif kind != '*network':
            notes.warn(
                f'{name}: the section {quote(title)} is not used. Put such '
                f'values in a node table.'
            )
    places = pd.Series([node.pop('id') for node in graph.nodes.values()])
    network = from_networkx(graph, name, notes)
    nodes = network.nodes.cells
    filler = [
        n for n in ('x', 'y', 'shape') if n in nodes and nodes[n].nunique() < 2
    ]
    nodes = nodes.drop(columns=filler)
    return GraphTables(
        replace(network.nodes, cells=nodes),
        network.edges,
        aliases=[places.set_axis(nodes.index)],
    )


def _node_link(text: str, name: str, notes: Notes) -> GraphTables:
    import networkx as nx

    tree = json.loads(text)
    if 'nodes' not in tree:
        raise ValueError(f"it has {listing(tree, 5)}, but no 'nodes'")
    key = 'links' if 'links' in tree else 'edges'
    graph = nx.node_link_graph(tree, edges=key)
    if len(graph) > len(tree['nodes']):
        raise ValueError('an edge names a node that is not listed')
    return from_networkx(graph, name, notes)


def _edge_list(text: str, name: str, notes: Notes) -> GraphTables:
    import networkx as nx

    lines = [line for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if line[0] != '#' or '{' in line]
    separator = lines[0][lines[0].index('{') - 1]
    graph = nx.parse_edgelist(
        lines, comments=None, delimiter=separator, create_using=nx.MultiDiGraph
    )
    return from_networkx(graph, name, notes)


def _adjacency_list(text: str, name: str, notes: Notes) -> GraphTables:
    import networkx as nx

    graph = nx.parse_multiline_adjlist(
        iter(text.splitlines()), delimiter=' ', create_using=nx.MultiDiGraph
    )
    return from_networkx(graph, name, notes)


_READERS = {
    'Matrix Market': _matrix_market,
    'Pajek': _pajek,
    'GML': _gml,
    'node-link JSON': _node_link,
    'networkx edge list': _edge_list,
    'networkx adjacency list': _adjacency_list,
}
