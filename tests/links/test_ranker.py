import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from bestow_pyg import StackedEnsemble
from bestow_pyg.links.metrics import LinkMetric
from bestow_pyg.links.question import VALIDATION, PairTable
from bestow_pyg.links.ranker import fit_ranker, presets_up_to
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.deadline import Deadline


def test_a_refit_learns_from_the_validation_pairs_and_keeps_the_score():
    x, y = np.random.default_rng(0).normal(size=(2, 900))
    folds = np.where(np.arange(900) < 600, np.arange(900) % 3, VALIDATION)
    is_late = folds == VALIDATION
    columns = pd.DataFrame({'x': x, 'y': y, 'is late': is_late * 1.0})
    labels = np.where(is_late, y, x) > 0
    metric, rules = LinkMetric('roc_auc'), {'y': y[is_late]}
    for refits in False, True:
        table = PairTable(
            columns, labels, folds, metric, 'late', rules, refits=refits
        )
        params = StackedEnsemble(verbose=False).get_params()
        params['preset'] = presets_up_to('fast', False)['fast']
        context = FitContext.of(params, Deadline(None))
        ranker, summary, _ = fit_ranker(table, context)
        scores = ranker.scores(columns[is_late], torch.device('cpu'))
        assert (roc_auc_score(labels[is_late], scores) > 0.9) == refits
        assert ranker.stack.blends[0].score < 0.7
        assert summary.baselines == {'y': 1.0}
