"""From a preset and the data's shape to the models that will be fitted."""

from dataclasses import dataclass, replace

from bestow_pyg.data.blocks import Block, Needs
from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import Learner, as_learner
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.plan import size_rules
from bestow_pyg.stacking.plan.candidates import CLOSED_FORM_LABELS, Candidate
from bestow_pyg.stacking.plan.settings import FeatureSettings
from bestow_pyg.stacking.presets import Preset, by_layer
from bestow_pyg.storable import storable

_SMOOTHING_LAMS = (0.5, 0.8, 0.95)


@storable('member')
@dataclass(frozen=True)
class Member:
    """One bagged learner in the stack.

    Attributes:
        own_features: Whether it sees the nodes' own features and no more.
        number: Its key, which no other member of the plan has.
    """

    learner: Learner
    layer: int
    own_features: bool
    number: int = 0

    def candidate(self, needs: Needs = frozenset()) -> Candidate:
        return Candidate('learner', (self.number,), self.layer, needs)


@storable('plan')
@dataclass(frozen=True)
class Plan:
    """The members of a stack, and all that shapes their inputs.

    Attributes:
        preset: Without its learners, which are in ``members``.
        large: Whether only the strongest few signals are worth their memory.
    """

    preset: Preset
    members: tuple[Member, ...]
    large: bool
    settings: FeatureSettings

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
                stackers = size_rules.widened(stackers, shape)
            if not chosen and layer == 2 and preset.structural_columns:
                stackers = stackers + size_rules.on_embedding(shape)
            members += [
                Member(learner, layer, False)
                for learner in stackers or [as_learner('linear')]
            ]
        for member in members:
            member.learner.check()
        affinity = preset.affinity_signals and size_rules.affords_affinity(
            shape
        )
        return cls(
            replace(preset, learners=(), affinity_signals=affinity),
            tuple(replace(m, number=i) for i, m in enumerate(members)),
            size_rules.is_large(shape),
            size_rules.feature_settings(shape),
        )

    @property
    def uses_embedding(self) -> bool:
        stacked = self.preset.num_layers > 1
        return self.preset.structural_columns and stacked and not self.large

    def closed_forms(self) -> list[Candidate]:
        """The formulas over the first layer that the selection is offered."""
        if not self.preset.closed_form_candidates:
            return []
        lams: tuple[float, ...]
        lams, steps = _SMOOTHING_LAMS, self.settings.signal_steps
        forms = []
        if self.large:
            lams, steps = (self.settings.correcting_lam,), steps[-1:]
        else:
            forms.append(Candidate('mean'))
            forms += [Candidate('smoothed', (lam,)) for lam in lams]
        forms += [Candidate('correct_and_smooth', (lam,)) for lam in lams]
        return forms + [
            Candidate(kind, (count,))
            for kind in ('nearby_labels', 'nearby_errors')
            for count in steps
        ]

    def label(self, candidate: Candidate) -> str:
        """Its name on the leaderboard. Namesakes in a layer are numbered."""
        if candidate.kind != 'learner':
            template = CLOSED_FORM_LABELS[candidate.kind]
            return template.format(*candidate.parameters)
        names = [
            member.learner.label()
            + ' + neighbourhood'
            * (member.layer == 1 and not member.own_features)
            for member in self.layer(candidate.layer)
            if member.number <= candidate.parameters[0]
        ]
        count = names.count(names[-1])
        return names[-1] if count == 1 else f'{names[-1]} #{count}'

    def title(self, member: Member) -> str:
        """How notes and progress bars name a member."""
        return f'{self.label(member.candidate())} (layer {member.layer})'

    def with_learned_blocks(
        self, blocks: list[Block], resources: Resources
    ) -> list[Block]:
        """Adds the features that learners bring, such as a text embedding."""
        added = {
            block.name: block
            for member in self.members
            for block in member.learner.features(blocks, resources)
        }
        return blocks + list(added.values())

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
        travelled += signals * len(self.settings.signal_steps)
        blocks = below + travelled * (1 + shape.directed)
        blocks += 3 * signals * preset.affinity_signals
        return blocks * min(shape.outputs, self.settings.max_signal_width)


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
        Member(learner, 1, True)
        for learner in learners
        if shape.width or not learner.general
    ]
    if preset.neighbourhood_columns or preset.structural_columns:
        members += [
            Member(learner, 1, False)
            for learner in learners
            if learner.general
        ]
    if not members:
        members = [Member(as_learner('label_propagation'), 1, True)]
    return members
