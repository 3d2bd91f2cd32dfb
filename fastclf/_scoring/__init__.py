"""Turns a `scoring` argument into scores of held-out predictions."""

from fastclf._scoring.names import SCORING, as_scorer, named_scorer
from fastclf._scoring.outputs import Outputs, outputs_of, score_model
from fastclf._scoring.scorers import HeldOut, LabelScorer, Scorer, Summary

__all__ = [
    "SCORING",
    "HeldOut",
    "LabelScorer",
    "Outputs",
    "Scorer",
    "Summary",
    "as_scorer",
    "named_scorer",
    "outputs_of",
    "score_model",
]
