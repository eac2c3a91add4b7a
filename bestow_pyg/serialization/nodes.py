"""Reading and writing nodes of the JSON tree, for the migrations."""

from collections.abc import Iterator
from typing import Any

Node = Any
Body = dict[str, Node]


def tagged(tree: Node) -> Iterator[dict[str, Body]]:
    """Each ``{tag: fields}`` node of a dataclass, innermost first."""
    if isinstance(tree, list):
        for item in tree:
            yield from tagged(item)
    elif isinstance(tree, dict):
        (body,) = tree.values()
        has_fields = isinstance(body, dict)
        yield from tagged(list(body.values()) if has_fields else body)
        if has_fields:
            yield tree


def bodies(tree: Node, tag: str) -> list[Body]:
    """The fields of each node that has ``tag``, to be changed in place."""
    return [node[tag] for node in tagged(tree) if tag in node]


def as_node(value: Any) -> Node:
    """A plain value, or a tuple of them, as the tree holds it."""
    return {'tuple': list(value)} if isinstance(value, tuple) else value
