import pytest

from bestow_pyg import read_tables


@pytest.fixture
def write(tmp_path):
    def write(content, name='nodes.csv'):
        path = tmp_path / name
        is_text = isinstance(content, str)
        path.write_bytes(content.encode() if is_text else content)
        return path

    return write


@pytest.fixture
def read(write):
    """``read_tables`` on the text of each file."""

    def read(nodes, edges=None, splits=None, **options):
        return read_tables(
            write(nodes),
            None if edges is None else write(edges, 'edges.txt'),
            splits=None if splits is None else write(splits, 'splits.csv'),
            **options,
        )

    return read
