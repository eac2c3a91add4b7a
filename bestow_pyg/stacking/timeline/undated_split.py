"""The split of rows without times: by group if need be, else at random."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from bestow_pyg.data.splits.grouped_folds import (
    set_groups_aside,
    with_grouped_folds,
    without_empty_folds,
)
from bestow_pyg.data.splits.groups import (
    Groups,
    crowded_relations,
    find_groups,
    read_groups,
)
from bestow_pyg.data.splits.labelled import LabelledRows
from bestow_pyg.data.splits.split import MIN_VALIDATION_ROWS, Split
from bestow_pyg.data.splits.window import Window


def split_undated(
    window: Window,
    rows: LabelledRows,
    num_folds: int,
    num_repeats: int,
    seed: int,
) -> Split:
    """The validation rows are as new to the labels as the rows to predict."""
    train, val, fold_mask = rows.train, rows.val, rows.fold_mask
    strata = rows.target.strata(rows.labels)
    make = partial(
        Split.make,
        train,
        val,
        strata,
        num_folds=num_folds,
        num_repeats=num_repeats,
        seed=seed,
    )
    groups = _groups(window, train | val, seed)
    has_val = val.sum() >= MIN_VALIDATION_ROWS
    if groups is None or (has_val and groups.kind == 'region'):
        split = make(fold_mask)
        if window.asked is None:
            return split
        return replace(split, crowded=crowded_relations(window.dataset, train))
    aside = None
    if not (
        has_val
        and (groups.kind == 'given' or groups.unseen_share(val, train) > 0.5)
    ):
        # With the user's folds, the split must not depend on any label.
        classes = strata if fold_mask is None else None
        aside = set_groups_aside(groups, train, val & has_val, classes, seed)
        if has_val and not aside.any():
            return make(fold_mask)
    split = make(fold_mask, aside=aside)
    if fold_mask is None or num_folds == 1:
        split = with_grouped_folds(split, groups, seed)
    else:
        split = without_empty_folds(split, groups) or make(None, aside=aside)
    return replace(
        split,
        notes=(_describe(groups, split, bool(has_val and aside is not None)),),
        groups=groups,
        crowded=crowded_relations(window.dataset, train)
        if window.dataset.are_edges
        else (),
    )


def regrouped(window: Window, split: Split, seed: int) -> Split:
    """A refit's folds, by group if there are enough for the model's copies."""
    groups = _groups(window, split.train, seed)
    if groups is None or groups.count(split.train) < split.num_folds:
        return split
    return with_grouped_folds(split, groups, seed)


def _groups(window: Window, labelled: Tensor, seed: int) -> Groups | None:
    dataset = window.dataset
    if (given := dataset.masks.get('fold_groups')) is not None:
        codes = read_groups(given, dataset.num_nodes, 'data.fold_groups')
        return Groups(codes, 'groups', 'given')
    if window.asked is None:
        return None
    return find_groups(dataset, labelled, window.asked, seed)


def _describe(groups: Groups, split: Split, replaces_val: bool) -> str:
    scored = split.validation if split.validation.any() else split.train
    total = groups.count(split.train | split.validation)
    note = (
        f'The score is measured on {groups.count(scored):,} of the {total:,} '
        f'labelled {groups.name}'
    )
    if groups.kind == 'given':
        return f'{note}, and the folds keep each of them whole.'
    reason = f'are in other {groups.name}'
    if groups.kind == 'region':
        reason = 'lie far from the labels'
    return (
        f'{note}, each held out whole, as the rows to predict {reason}. '
        + 'val_mask is not such a split, so it does not give the score. '
        * replaces_val
        + 'To validate on random rows, pass preset=Preset(imitate_use=False).'
    )
