"""From a preset and the data's shape to the models that will be fitted."""

from collections import Counter
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import (
    KNN,
    MLP,
    CatBoost,
    Learner,
    LightGBM,
    Linear,
    RandomForest,
    SmoothedRidge,
    as_learner,
)
from bestow_pyg.stacking.presets import Preset, by_layer
from bestow_pyg.storable import storable

MAX_SIGNAL_WIDTH = 64
_LARGE_CELLS = 2**25
_MAX_TREE_CELLS = 1_000_000
_MAX_SMOOTHED_NODES = 200_000
_MAX_AFFINITY_ENTRIES = 10_000_000
_FEW_LABEL_CELLS = 3000
_MANY_LABELS = 10_000
_ROOMY_MLP = MLP(hidden=(192, 192), learning_rate=4e-3, max_steps=3000)
_SMOOTHED_RIDGES = (
    SmoothedRidge(lam=0.5, num_rounds=3),
    SmoothedRidge(lam=0.8, num_rounds=3),
    SmoothedRidge(lam=0.95),
    SmoothedRidge(lam=0.8, gamma=3.0),
    SmoothedRidge(lam=0.9, hops=(0, 1), gamma=1.5),
    SmoothedRidge(lam=None, hops=(1, 2), gamma=3.0),
)


@storable
@dataclass(frozen=True)
class Member:
    """One bagged learner in the stack.

    Attributes:
        own_features: Whether it sees the nodes' own features and no more.
    """

    name: str
    learner: Learner
    layer: int
    own_features: bool


@storable
@dataclass(frozen=True)
class Plan:
    """``preset`` has its learners taken out: they are in ``members``.

    Attributes:
        large: Whether only the strongest few signals are worth their memory.
    """

    preset: Preset
    members: tuple[Member, ...]
    large: bool

    @classmethod
    def make(cls, preset: Preset, shape: Shape, chosen: bool) -> 'Plan':
        """If the user has ``chosen`` the learners, none is added or dropped."""
        large = shape.num_nodes * shape.outputs > _LARGE_CELLS
        layers = [
            _suited([as_learner(given) for given in layer], shape, chosen)
            for layer in by_layer(preset.learners)
        ]
        first = layers[0]
        if preset.smoothed_features and not chosen:
            small = shape.num_nodes <= _MAX_SMOOTHED_NODES
            first = first + list(_SMOOTHED_RIDGES) * (
                small and shape.has_vectors
            )
        members = _first_layer(first, preset, shape)
        general = [learner for learner in layers[-1] if learner.general]
        for layer in range(2, preset.num_layers + 1):
            stackers = layers[layer - 1] if layer <= len(layers) else general
            if not chosen and not large and shape.num_train >= _MANY_LABELS:
                stackers = [_ROOMY_MLP if x == MLP() else x for x in stackers]
            members += [
                Member(learner.label(), learner, layer, False)
                for learner in stackers or [as_learner('linear')]
            ]
        for member in members:
            member.learner.check()
        affinity = preset.affinity_signals and not large
        affinity &= shape.num_entries <= _MAX_AFFINITY_ENTRIES
        preset = replace(preset, learners=(), affinity_signals=affinity)
        return cls(preset, _numbered(members), large)

    @property
    def signal_steps(self) -> tuple[int, ...]:
        return (1, 4) if self.large else (1, 2, 4, 8)

    @property
    def uses_positions(self) -> bool:
        stacked = self.preset.num_layers > 1
        return self.preset.structural_columns and stacked and not self.large

    def work(self, outputs: int, num_copies: int) -> int:
        """Roughly the propagation to come, in steps times columns."""
        if self.preset.fold_consistent:
            return 50 * outputs * num_copies
        return len(self.members) * self.preset.keep_steps[-1] * outputs

    def layer(self, number: int) -> list[Member]:
        return [member for member in self.members if member.layer == number]

    def input_shape(self, member: Member, shape: Shape) -> Shape:
        """``shape`` with roughly the width that ``member`` will see."""
        width = shape.width
        if self.preset.neighbourhood_columns and not member.own_features:
            width += 5 * width if width <= 32 else 2 * min(width, 100)
        if member.layer > 1:
            width += self.signal_width(shape)
        return replace(shape, width=max(width, 1))

    def signal_width(self, shape: Shape) -> int:
        """The columns that the layers hand to the top one."""
        preset = self.preset
        below = sum(m.layer < preset.num_layers for m in self.members)
        steps = len(preset.keep_steps)
        blocks = below + steps if preset.fold_consistent else below * steps
        signals = preset.label_signals + preset.residual_signals
        blocks += signals * (
            len(self.signal_steps) + 3 * preset.affinity_signals
        )
        return blocks * min(shape.outputs, MAX_SIGNAL_WIDTH)


def resolve_preset(preset: Any, **overrides: Any) -> Preset:
    """The checked preset, with each argument that was given winning."""
    if not isinstance(preset, Preset):
        preset = Preset.named(preset)
    given = {k: value for k, value in overrides.items() if value is not None}
    preset = replace(preset, **given)
    depth = len(by_layer(preset.learners))
    if 'learners' in given and 'num_layers' not in given:
        if isinstance(given['learners'], list | tuple) and isinstance(
            given['learners'][0], list | tuple
        ):
            preset = replace(preset, num_layers=depth)
    check_count('num_layers', preset.num_layers, 1)
    check_count('num_repeats', preset.num_repeats, 1)
    if preset.num_folds is not None:
        check_count('num_folds', preset.num_folds, 2)
    if not isinstance(preset.lam, Real) or not 0 <= float(preset.lam) <= 1:
        raise ValueError(f'Expected lam from 0 to 1, but got {preset.lam!r}.')
    if not hasattr(preset.keep_steps, '__len__') or not len(preset.keep_steps):
        raise ValueError(
            f'Expected keep_steps to list numbers of steps, such as '
            f'(0, 1, 2), but got {preset.keep_steps!r}.'
        )
    for steps in preset.keep_steps:
        check_count('each of keep_steps', steps, 0)
    if not preset.bagging and (
        preset.label_signals
        or preset.residual_signals
        or preset.closed_form_candidates
    ):
        raise ValueError(
            'Without bagging, a label signal hands each node its own label. '
            'Turn off label_signals, residual_signals and '
            'closed_form_candidates too.'
        )
    steps = tuple(sorted({int(count) for count in preset.keep_steps}))
    return replace(preset, keep_steps=steps)


def count_folds(preset: Preset, num_train: int, outputs: int) -> int:
    """Few labels make each one dear, and more folds cheap."""
    if not preset.bagging:
        return 1
    few = num_train * outputs <= _FEW_LABEL_CELLS
    return preset.num_folds or (10 if few else 5)


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(
            f'Expected {name} to be a whole number of {least} or more, but '
            f'got {value!r}.'
        )


def _suited(
    learners: list[Learner], shape: Shape, chosen: bool
) -> list[Learner]:
    for learner in learners:
        # No preset holds a pretrained model unless the user named it.
        named = chosen or learner.pretrained
        if named and (lacking := learner.lacks(shape)):
            raise ValueError(
                f'The learner {learner.label()!r} needs {lacking}, and '
                f'there is none. Add it, or leave the learner out.'
            )
    if chosen:
        return learners
    learners = [learner for learner in learners if not learner.lacks(shape)]
    trees_scale = (
        shape.num_classes <= MAX_SIGNAL_WIDTH
        and shape.num_train * shape.outputs <= _MAX_TREE_CELLS
        and shape.num_nodes * shape.outputs <= _LARGE_CELLS
    )
    if trees_scale:
        return learners
    slow = LightGBM | CatBoost | RandomForest | KNN
    kept = [learner for learner in learners if not isinstance(learner, slow)]
    if len(kept) < len(learners) and not any(isinstance(x, MLP) for x in kept):
        kept.append(MLP())
    if shape.num_nodes * shape.outputs > _LARGE_CELLS and any(
        isinstance(learner, MLP) for learner in kept
    ):
        # Here reading the columns is the cost, and an MLP makes more of them.
        kept = [learner for learner in kept if not isinstance(learner, Linear)]
    return kept


def _first_layer(
    learners: list[Learner], preset: Preset, shape: Shape
) -> list[Member]:
    """General learners come twice: without the graph's columns, and with."""
    members = [
        Member(learner.label(), learner, 1, True)
        for learner in learners
        if shape.width or not learner.general
    ]
    if preset.neighbourhood_columns or preset.structural_columns:
        members += [
            Member(f'{learner.label()} + neighbourhood', learner, 1, False)
            for learner in learners
            if learner.general
        ]
    if not members:
        spread = as_learner('label_propagation')
        members = [Member(spread.label(), spread, 1, True)]
    return members


def _numbered(members: list[Member]) -> tuple[Member, ...]:
    seen: Counter[tuple[str, int]] = Counter()
    numbered = []
    for member in members:
        seen[member.name, member.layer] += 1
        count = seen[member.name, member.layer]
        name = member.name if count == 1 else f'{member.name} #{count}'
        numbered.append(replace(member, name=name))
    return tuple(numbered)
