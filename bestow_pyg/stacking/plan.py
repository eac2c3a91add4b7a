"""From a preset and the data's shape to the models that will be fitted."""

from collections import Counter
from dataclasses import dataclass, replace

from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import Learner, as_learner
from bestow_pyg.stacking import size_rules
from bestow_pyg.stacking.presets import Preset, by_layer
from bestow_pyg.storable import storable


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
        """Learners that the user has ``chosen`` are taken as they are."""
        layers = [
            _checked([as_learner(given) for given in layer], shape, chosen)
            for layer in by_layer(preset.learners)
        ]
        first = layers[0]
        if preset.smoothed_features and not chosen:
            first = first + size_rules.on_smoothed_features(shape)
        members = _first_layer(first, preset, shape)
        general = [learner for learner in layers[-1] if learner.general]
        for layer in range(2, preset.num_layers + 1):
            stackers = layers[layer - 1] if layer <= len(layers) else general
            if not chosen:
                stackers = size_rules.roomy(stackers, shape)
            members += [
                Member(learner.label(), learner, layer, False)
                for learner in stackers or [as_learner('linear')]
            ]
        for member in members:
            member.learner.check()
        affinity = preset.affinity_signals and size_rules.affords_affinity(
            shape
        )
        preset = replace(preset, learners=(), affinity_signals=affinity)
        return cls(preset, _numbered(members), size_rules.is_large(shape))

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
            summaries = 5 * width if width <= 32 else 2 * min(width, 100)
            width += summaries * (1 + shape.directed)
        if member.layer > 1:
            width += self.signal_width(shape)
        return replace(shape, width=max(width, 1))

    def signal_width(self, shape: Shape) -> int:
        """The columns that the layers hand to the top one."""
        preset = self.preset
        below = sum(m.layer < preset.num_layers for m in self.members)
        steps = len(preset.keep_steps)
        signals = preset.label_signals + preset.residual_signals
        travelled = steps if preset.fold_consistent else below * (steps - 1)
        travelled += signals * len(self.signal_steps)
        blocks = below + travelled * (1 + shape.directed)
        blocks += 3 * signals * preset.affinity_signals
        return blocks * min(shape.outputs, size_rules.MAX_SIGNAL_WIDTH)


def _checked(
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
    return learners if chosen else size_rules.suited(learners, shape)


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
