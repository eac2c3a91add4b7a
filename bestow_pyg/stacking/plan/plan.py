"""The members of a stack, its closed forms, and the size of their work."""

from dataclasses import dataclass, replace

from bestow_pyg.data.columns.blocks import GRAPH, LABELS, Block
from bestow_pyg.data.graphs.steps import name_steps
from bestow_pyg.data.problem import Shape
from bestow_pyg.features.paths.plan import Baseline, PathPlan, has_adjacency
from bestow_pyg.features.plan import FeaturePlan
from bestow_pyg.features.settings import FeatureSettings
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.plan import size_rules, time_rules
from bestow_pyg.stacking.plan.candidates import (
    BASELINE,
    CLOSED_FORM_LABELS,
    Candidate,
)
from bestow_pyg.stacking.plan.members import Member, list_members
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.utils.storable import storable

_SMOOTHING_LAMS = (0.5, 0.8, 0.95)


@storable('plan')
@dataclass(frozen=True)
class Plan:
    """The members of a stack, and the settings of their inputs.

    Attributes:
        preset: The preset without its learners, which are in ``members``.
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
        """If the user has ``chosen`` the learners, no size rule applies."""
        if shape.is_dated:
            preset = time_rules.for_time(preset)
        if not shape.labels_reach:
            preset = replace(
                preset,
                label_signals=False,
                residual_signals=False,
                affinity_signals=False,
            )
        members = list_members(preset, shape, chosen, paths)
        affinity = preset.affinity_signals and size_rules.uses_affinity(
            [member.learner for member in members], shape
        )
        return cls(
            replace(
                preset,
                learners=(),
                added_learners=(),
                affinity_signals=affinity,
            ),
            members,
            size_rules.is_large(shape),
            size_rules.feature_settings(shape, chosen),
            paths,
        )

    @property
    def features(self) -> FeaturePlan:
        preset = self.preset
        return FeaturePlan(
            self.settings,
            self.paths,
            self.large,
            preset.typed_paths,
            preset.neighbourhood_columns,
            preset.structural_columns,
            preset.label_signals,
            preset.residual_signals,
            preset.quick,
        )

    @property
    def uses_embedding(self) -> bool:
        stacked = self.preset.num_layers > 1
        structural = self.preset.structural_columns and self.uses_adjacency
        has_width = self.settings.embedding_width > 0
        return structural and stacked and has_width and not self.large

    @property
    def uses_adjacency(self) -> bool:
        """Whether there is an untyped graph among the predicted rows."""
        return has_adjacency(self.paths)

    def closed_forms(self) -> list[Candidate]:
        """The candidates that are formulas over the first layer's blend."""
        is_dated = self.paths and self.paths.is_dated
        if is_dated or not self.preset.closed_form_candidates:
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

    def baselines(self) -> dict[Candidate, Baseline]:
        """The candidates that are rules of thumb over a row's history."""
        return {
            Candidate(
                BASELINE, (x.name,), needs=LABELS if x.curve is None else GRAPH
            ): x
            for x in (self.paths.baselines if self.paths else ())
        }

    def label(self, candidate: Candidate) -> str:
        """Its name on the leaderboard, numbered if the layer repeats it."""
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
        """The number of columns that the top layer gets from those below."""
        preset = self.preset
        below = sum(m.layer < preset.num_layers for m in self.members)
        steps = len(preset.keep_steps)
        signals = preset.label_signals + preset.residual_signals
        propagated = steps if preset.fold_consistent else below * (steps - 1)
        propagated += signals * len(self.settings.signal_steps)
        blocks = below + propagated * (1 + shape.directed)
        blocks += 3 * signals * preset.affinity_signals
        if not self.uses_adjacency:
            blocks = below
        outputs = min(shape.outputs, self.settings.max_signal_width)
        return blocks * outputs + shape.path_width
