"""The work of ``bestow fit --recommend``, and of ``predict`` on such a run."""

from pathlib import Path
from typing import Any

from bestow_pyg.cli import outputs, terminal
from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.remarks import plain_warnings
from bestow_pyg.cli.runs import check_not_a_table, show_files
from bestow_pyg.cli.scores import Scores, figure
from bestow_pyg.cli.sources import read_like
from bestow_pyg.links import LinkEnsemble
from bestow_pyg.utils.files import write_file

_RULES = {
    'the model': 'all of these, and the columns of both ends',
    'popular': 'how often a target came up lately',
    'own history': 'how often the source had it, with older events fading',
    'common neighbours': "how many sources had it beside this source's own",
}


def run_fit(
    read: Input,
    ends: tuple[str, str, str],
    horizon: str,
    options: dict[str, Any],
    out: Path,
    repeats: bool | None,
    table: str,
) -> None:
    """``options`` hold the model's arguments, among others that are unset."""
    from bestow_pyg.cli.report.page import render_page

    model = LinkEnsemble()
    model.set_params(
        **{x: options[x] for x in model.get_params() & options.keys()}
    )
    terminal.show_input(read, model.verbose)
    events, source, target = ends
    model.fit(
        read.data, horizon=horizon, events=events, source=source, target=target
    )
    found = model.recommend(repeats=repeats)
    with outputs.replacing_model(out):
        model.save(out / outputs.MODEL)
    outputs.write_table(found, out / table)

    best, best_score = next(iter(model.baselines_.items()))
    scores = Scores(
        model.metric_,
        model.score_,
        model.score_source_,
        best_score,
        error=model.score_error_,
        baseline=best,
    )
    others = [
        (x, figure(y), 'a baseline') for x, y in model.baselines_.items()
    ]
    terminal.show_scores(
        scores,
        *others[1:],
        (
            'candidates',
            f'{model.candidate_recall_:.1%}',
            'of the true links were among them',
        ),
        (
            'coverage',
            f'{model.coverage_:.1%}',
            'of the targets were recommended',
        ),
    )
    methods = {'the model': model.score_} | model.baselines_
    named = model.fitted_.ends
    assert named is not None
    page = render_page(
        'recommendations.html.jinja',
        read,
        model.notes_,
        model.failures_,
        False,
        centre=named.events,
        model=model,
        ends=named,
        horizon=horizon,
        scores=scores,
        num_shown=found['target'].nunique(),
        methods=sorted(
            ((x, _RULES[x], y) for x, y in methods.items()),
            key=lambda row: -row[2],
        ),
    )
    write_file(out / outputs.REPORT, page.encode())
    show_files(out, table)


@plain_warnings()
def run_recommend(
    run: Path,
    reading: dict[str, Any],
    out: Path,
    verbose: bool,
    top: int | None,
    repeats: bool | None,
) -> None:
    model = LinkEnsemble.load(run)
    if not model.table_options_:
        raise ValueError(
            f'The model in {run} was not fitted on tables, so it cannot read '
            f'them. Use LinkEnsemble.load and recommend in Python.'
        )
    model.set_params(top=top or model.top, verbose=verbose)
    read = read_like(reading, model.table_options_)
    check_not_a_table(out, reading['nodes'], read)
    terminal.show_input(read, verbose)
    found = model.recommend(read.data, repeats=repeats)
    outputs.write_table(found, out)
    terminal.results.print(
        f'Wrote {len(found):,} recommendations to {out}', soft_wrap=True
    )
