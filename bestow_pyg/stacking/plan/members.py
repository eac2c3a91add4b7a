"""From a preset and the data's shape to the learners that will be fitted."""

from dataclasses import dataclass, replace

from bestow_pyg.data.columns.blocks import Needs
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.paths.plan import PathPlan, has_adjacency
from bestow_pyg.learners import Learner, as_learner
from bestow_pyg.stacking.plan import path_rules, size_rules, time_rules
from bestow_pyg.stacking.plan.candidates import Candidate
from bestow_pyg.stacking.presets import Preset, by_layer
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.warn import warn

_WHOLE_GRAPH = (
    'the whole graph, and would see the future. To use it, pass use_time=False'
)


@storable('member')
@dataclass(frozen=True)
class Member:
    """One bagged learner in the stack.

    Attributes:
        own_features: Whether it sees the nodes' own features and no more.
        number: Its key, which no other member of the plan has.
        blendable: Whether its predictions may join the mean that is
            propagated. It is stored, so a saved model keeps its inputs.
    """

    learner: Learner
    layer: int
    own_features: bool
    number: int = 0
    blendable: bool = False

    def candidate(self, needs: Needs = frozenset()) -> Candidate:
        return Candidate('learner', (self.number,), self.layer, needs)


def list_members(
    preset: Preset, shape: Shape, chosen: bool, paths: PathPlan | None
) -> tuple[Member, ...]:
    """The members of every layer, numbered in the order of training.

    If the user has ``chosen`` the learners, no size rule changes them.
    """
    given = [[*map(as_learner, layer)] for layer in by_layer(preset.learners)]
    added = [
        each
        for each in map(as_learner, preset.added_learners)
        if each in given[0]
    ]
    layers = [_checked(layer, shape, chosen, added) for layer in given]
    members = _first_layer(layers[0], preset, shape, chosen, paths)
    # With very many labels, a cheap version would flatter the graph's gain.
    is_modest = shape.num_train <= SIZES.max_reduced_labels
    if is_modest and not chosen and (shape.num_entries or paths):
        members = _reduced(members, shape, added)
    general = [learner for learner in layers[-1] if learner.general]
    for layer in range(2, preset.num_layers + 1):
        stackers = layers[layer - 1] if layer <= len(layers) else general
        if not chosen:
            stackers = _adapted(stackers, layer, preset, shape, paths)
        members += [
            Member(learner, layer, learner.own_features_only, blendable=True)
            for learner in stackers or [as_learner('linear')]
        ]
    for member in members:
        member.learner.check()
    return tuple(
        replace(
            member,
            number=number,
            blendable=member.blendable
            and member.learner.fold_consistent
            and not member.learner.weak,
        )
        for number, member in enumerate(members)
    )


def _adapted(
    stackers: list[Learner],
    layer: int,
    preset: Preset,
    shape: Shape,
    paths: PathPlan | None,
) -> list[Learner]:
    """A preset's stackers, resized and completed for the data."""
    resized = [learner.resized(shape, layer) for learner in stackers]
    if shape.is_dated:
        return resized + time_rules.added_stackers(stackers, shape)
    resized = size_rules.useful_stackers(resized, shape)
    resized += size_rules.added_stackers(stackers, shape)
    resized += path_rules.stackers(paths, preset)
    # A learner with trials comes last, to be compared with all the others.
    return sorted(resized, key=lambda learner: bool(learner.trials()))


def _checked(
    learners: list[Learner], shape: Shape, chosen: bool, added: list[Learner]
) -> list[Learner]:
    """A layer's learners that apply. No size rule drops an ``added`` one."""
    usable = []
    for learner in learners:
        lacking = learner.lacks(shape)
        # No preset holds a pretrained model unless the user named it.
        if lacking and (chosen or learner.pretrained):
            raise ValueError(
                f'The learner {learner.label()!r} needs {lacking}, and '
                f'there is none. Add it, or leave the learner out.'
            )
        if shape.is_dated and learner.reads_graph:
            lacking = _WHOLE_GRAPH
        if not lacking:
            usable.append(learner)
        elif chosen or learner in added:
            warn(
                f'The learner {learner.label()!r} is left out, as it needs '
                f'{lacking}.',
            )
    if chosen:
        return usable
    kept = size_rules.suited(usable, shape)
    return kept + [
        each for each in usable if each in added and each not in kept
    ]


def _first_layer(
    learners: list[Learner],
    preset: Preset,
    shape: Shape,
    chosen: bool,
    paths: PathPlan | None,
) -> list[Member]:
    """General learners come twice: without the graph's columns, and with."""
    if not chosen:
        learners = [learner.resized(shape, 1) for learner in learners]
    if preset.smoothed_features and not chosen and has_adjacency(paths):
        added = size_rules.on_smoothed_features(shape)
        covered = learners + path_rules.replaced_by_bags(paths)
        learners = learners + [x for x in added if x not in covered]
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
    if shape.is_dated and not chosen:
        members = [
            m
            for m in members
            if time_rules.suits(m.learner, m.own_features, preset, shape)
        ] or members
    if not members:
        name = 'linear' if shape.is_dated else 'label_propagation'
        members = [Member(as_learner(name), 1, not shape.is_dated)]
    if paths and not chosen:
        members += [
            Member(each, 1, False) for each in path_rules.on_bags(paths, shape)
        ]
    return [replace(member, blendable=True) for member in members]


def _reduced(
    members: list[Member], shape: Shape, added: list[Learner]
) -> list[Member]:
    """Of a learner that comes twice, the one without the graph is cheaper."""
    informed = [m.learner for m in members if not m.own_features]
    alone = [m.learner for m in members if m.learner not in informed]
    kept: list[Member] = []
    for member in members:
        if member.own_features and member.learner in informed:
            learner = member.learner
            cheaper = learner if learner in added else learner.reduced(shape)
            member = Member(cheaper, 1, True)
            if member in kept or cheaper in alone:
                continue
        kept.append(member)
    return kept
