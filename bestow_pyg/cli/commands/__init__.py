"""The commands. Each imports its work late, so that help is instant."""

import typer

from bestow_pyg.cli.commands.fitting import fit
from bestow_pyg.cli.commands.groups import with_groups
from bestow_pyg.cli.commands.on_runs import evaluate, explain, predict, serve
from bestow_pyg.cli.commands.starting import demo, schema

app = typer.Typer(
    help='Predict a column of a table, with help from the rows it links to.',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help appears in half the time.
    rich_markup_mode=None,
    context_settings={'help_option_names': ['--help', '-h']},
)
for _command in demo, schema, fit, predict, explain, evaluate, serve:
    app.command()(with_groups(_command))
