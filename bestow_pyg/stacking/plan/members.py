"""From a preset and the data's shape to the models that will be fitted."""

import warnings
from dataclasses import dataclass, replace

from bestow_pyg.data.blocks import Block, Needs
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.data.steps import name_steps
from bestow_pyg.learners import Learner, as_learner
from bestow_pyg.learners.bag_ridge import BagRidge
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.plan import size_rules, time_rules
from bestow_pyg.stacking.plan.candidates import CLOSED_FORM_LABELS, Candidate
from bestow_pyg.stacking.plan.paths import PathPlan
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
        paths: What is read along the relations of a typed or dated graph.
    """

    preset: Preset
    members: tuple[Member, ...]
    large: bool
    settings: FeatureSettings
    paths: PathPlan | None = None

    @classmethod
    def make(
        cls,
        preset: Preset,
        shape: Shape,
        chosen: bool,
        paths: PathPlan | None = None,
    ) -> 'Plan':
        """Learners that the user has ``chosen`` are taken as they are."""
        if shape.timed:
            preset = time_rules.for_time(preset)
        layers = [
            _checked([as_learner(given) for given in layer], shape, chosen)
            for layer in by_layer(preset.learners)
        ]
        first = layers[0]
        if shape.timed and not chosen:
            first = time_rules.adapted(first, shape, 1)
        if preset.smoothed_features and not chosen and _has_adjacency(paths):
            first = first + size_rules.on_smoothed_features(shape)
        members = _first_layer(first, preset, shape)
        if paths and not chosen:
            members += [
                Member(each, 1, False) for each in _on_bags(paths, shape)
            ]
        general = [learner for learner in layers[-1] if learner.general]
        for layer in range(2, preset.num_layers + 1):
            stackers = layers[layer - 1] if layer <= len(layers) else general
            if shape.timed and not chosen:
                stackers = time_rules.adapted(stackers, shape, layer)
            elif not chosen:
                stackers = size_rules.widened(stackers, shape)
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
            paths,
        )

    @property
    def uses_embedding(self) -> bool:
        stacked = self.preset.num_layers > 1
        structural = self.preset.structural_columns and self.uses_adjacency
        return structural and stacked and not self.large

    @property
    def uses_adjacency(self) -> bool:
        """Whether there is an untyped graph among the predicted rows."""
        return _has_adjacency(self.paths)

    def closed_forms(self) -> list[Candidate]:
        """The formulas over the first layer that the selection is offered."""
        if not self.preset.closed_form_candidates:
            return []
        along = [
            Candidate(kind, (number,))
            for kind in ('labels_along', 'smoothed_along')
            for number in range(len(self.paths.signals) if self.paths else 0)
        ]
        if not self.uses_adjacency:
            return [Candidate('mean'), *along]
        lams: tuple[float, ...]
        lams, steps = _SMOOTHING_LAMS, self.settings.signal_steps
        forms = []
        if self.large:
            lams, steps = (self.settings.correcting_lam,), steps[-1:]
        else:
            forms.append(Candidate('mean'))
            forms += [Candidate('smoothed', (lam,)) for lam in lams]
        forms += [Candidate('correct_and_smooth', (lam,)) for lam in lams]
        return (
            forms
            + along
            + [
                Candidate(kind, (count,))
                for kind in ('nearby_labels', 'nearby_errors')
                for count in steps
            ]
        )

    def label(self, candidate: Candidate) -> str:
        """Its name on the leaderboard. Namesakes in a layer are numbered."""
        if candidate.kind != 'learner':
            template = CLOSED_FORM_LABELS[candidate.kind]
            if self.paths and candidate.kind.endswith('_along'):
                path = self.paths.signals[candidate.parameters[0]]
                return template.format(' > '.join(name_steps(path)))
            return template.format(*candidate.parameters)
        names = [
            member.learner.label()
            + ' + neighbourhood'
            * (
                member.layer == 1
                and member.learner.general
                and not member.own_features
            )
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
            width += summaries * (1 + shape.directed) * self.uses_adjacency
            width += shape.path_width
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
        if not self.uses_adjacency:
            blocks = below
        outputs = min(shape.outputs, self.settings.max_signal_width)
        return blocks * outputs + shape.path_width


def _has_adjacency(paths: PathPlan | None) -> bool:
    return paths is None or bool(paths.untyped)


def _on_bags(paths: PathPlan, shape: Shape) -> list[Learner]:
    """A ridge model on each bag, and one on all of them."""
    each: list[Learner] = [
        BagRidge(
            bag.key(number),
            f'{bag.block or "the ids"} of {" > ".join(name_steps(bag.path))}',
        )
        for number, bag in enumerate(paths.bags)
    ]
    if shape.num_train * shape.outputs > SIZES.max_bagged_cells:
        return []
    return [BagRidge(), *each] if each else []


def _checked(
    learners: list[Learner], shape: Shape, chosen: bool
) -> list[Learner]:
    if shape.timed:
        whole = [each.label() for each in learners if each.scope == 'graph']
        if whole and chosen:
            warnings.warn(
                f'Left out {whole}: they read the whole graph, and so would '
                f'see the future. To use them, pass use_time=False.',
                stacklevel=2,
            )
        learners = [each for each in learners if each.scope != 'graph']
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
    if not members and shape.timed:
        members = [Member(as_learner('linear'), 1, False)]
    elif not members:
        members = [Member(as_learner('label_propagation'), 1, True)]
    return members
