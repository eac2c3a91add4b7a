"""Imports point down the layout of docs/architecture.md, with no circles."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import bestow_pyg

ROOT = Path(bestow_pyg.__file__).parent
_PRIVATE = r'bestow_pyg\b.*\._[^_]'
FROM_THE_TOP = [
    '__main__',
    'cli',
    'ensemble',
    'serving',
    'links',
    'stacking.escalation',
    'stacking.fit',
    'stacking.stages',
    'stacking.inference',
    'stacking.runtime',
    'stacking.selection.selector',
    'stacking.training_data',
    'stacking.selection',
    'stacking.layers',
    'stacking.timeline',
    'stacking.edges',
    'stacking.arguments',
    'stacking.bagging',
    'stacking.plan',
    'stacking.presets',
    'features',
    'serialization',
    'learners',
    'datasets',
    'tables',
    'transforms',
    'data',
    'nn',
    'sparse',
    'utils',
]


def find_imports():
    """Each module's imports, also those in functions or for type checks."""
    paths = {
        '.'.join(path.relative_to(ROOT).with_suffix('').parts).removesuffix(
            '.__init__'
        ): path
        for path in ROOT.rglob('*.py')
    }
    # The root only hands out names, and stacking's own file is empty.
    del paths['__init__'], paths['stacking']
    imports = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            names = []
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f'{module} has a relative import'
                names = [f'{node.module}.{each.name}' for each in node.names]
                private = [x for x in names if re.match(_PRIVATE, x)]
                assert not private, f'{module} imports {private}'
            elif isinstance(node, ast.Import):
                names = [each.name for each in node.names]
            for name in names:
                if name.startswith('bestow_pyg.'):
                    name = name.removeprefix('bestow_pyg.')
                    found = name if name in paths else name.rpartition('.')[0]
                    assert found in paths, f'{module} imports from the root'
                    imports[module].add(found)
    return imports


def depth(module):
    parts = [x for x in FROM_THE_TOP if f'{module}.'.startswith(f'{x}.')]
    assert parts, f'{module} has no place in the layout'
    return FROM_THE_TOP.index(max(parts, key=len))


def test_imports_point_down():
    upward = [
        (module, imported)
        for module, found in find_imports().items()
        for imported in found
        if depth(imported) < depth(module)
    ]
    assert not upward


def test_there_is_no_circle():
    imports = find_imports()
    assert set(TopologicalSorter(imports).static_order()) == set(imports)


def test_a_reader_s_library_is_imported_only_when_needed():
    code = (
        'import sys, bestow_pyg.cli.report, bestow_pyg.ensemble, pandas;'
        'bestow_pyg.read_tables(pandas.DataFrame({"id": [1, 2]}));'
        'print(*sys.modules)'
    )
    output = subprocess.check_output([sys.executable, '-c', code], text=True)
    libraries = {'networkx', 'sqlalchemy', 'duckdb', 'deltalake', 'polars'}
    assert libraries & set(output.split()) == set()


def test_a_schema_is_printed_without_the_libraries_of_a_fit(tmp_path):
    (tmp_path / 'users.csv').write_text('id,joined\n1,2024-01-01\n2,\n')
    (tmp_path / 'orders.csv').write_text('id,user_id\n5,1\n6,2\n7,1\n')
    command = ['-X', 'importtime', '-m', 'bestow_pyg', 'schema', tmp_path]
    done = subprocess.run([sys.executable, *command], capture_output=True)
    assert b'user_id = "users"' in done.stdout
    imported = set(re.findall(r'\| +(\w+)', done.stderr.decode()))
    assert 'pandas' in imported
    assert not imported & {'torch', 'torch_geometric', 'sklearn', 'numba'}
