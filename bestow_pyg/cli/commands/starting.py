"""The commands that come before a fit."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bestow_pyg.cli import flags
from bestow_pyg.cli.addresses import unmask
from bestow_pyg.cli.commands.groups import Spelling, arguments


class Demo(StrEnum):
    TOWN = 'town'
    SHOP = 'shop'


def demo(
    name: Annotated[Demo, typer.Argument(help='Which demo.')] = Demo.TOWN,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar='FOLDER',
            help='Write the tables, model and report. Default for the shop: '
            'shop.',
        ),
    ] = None,
    homes: Annotated[
        int | None, typer.Option(min=100, help='In the town. Default: 3000.')
    ] = None,
    customers: Annotated[
        int | None, typer.Option(min=50, help='Of the shop. Default: 400.')
    ] = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Price a generated town, or predict who leaves a generated shop."""
    if homes if name == Demo.SHOP else customers:
        raise typer.BadParameter(
            '--homes is for bestow demo, and --customers for bestow demo shop.'
        )
    if name == Demo.SHOP:
        from bestow_pyg.cli.demos.shop import run_shop_demo

        run_shop_demo(customers or 400, out or Path('shop'), overwrite)
    else:
        from bestow_pyg.cli.demos.town import run_demo

        run_demo(homes or 3_000, out, overwrite)


def schema(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            help='A folder, a workbook, a SQLite or DuckDB file, or a URL.'
        ),
    ],
    spelling: Spelling,
) -> None:
    """Print the keys, links and times of several tables, as a file to edit."""
    from bestow_pyg.cli.remarks import plain_warnings
    from bestow_pyg.tables import describe_schema

    with plain_warnings(has_notes=False):
        text = describe_schema(unmask(context, source), **arguments(spelling))
    # As bytes, since TOML is UTF-8 whatever the terminal's encoding.
    typer.echo(text.encode(), nl=False)
