"""Runs each of the parts of an evaluation, and describes its results as a report section."""

from unbait.models.training.context import TrainingContext

from .paper.protocol import PaperProtocol
from .replay.evaluation import NDCG_COLUMN, ReplayEvaluation
from .report import ReportSection
from .time_split import TimeSplitEvaluation

_REPLAY_TITLE = "Replay in time order"
_METHOD_LEGEND = (
    "CR is the counterfactual model. NT uses all features, CFT only content features, IPW weights clicks by "
    "inverse popularity, CT trains on satisfied clicks, NR adds the other clicks as negatives, and RR "
    "re-ranks NT by satisfaction rate."
)


def build_paper_section(context: TrainingContext) -> ReportSection:
    """Run the CR paper's protocol on the data set of `context`."""
    protocol = PaperProtocol(context)
    if not (rows := list(protocol.evaluate_methods())):
        note = "Skipped: too few clicks have a user id."
    elif protocol.has_satisfaction:
        note = "Trained on clicks, and tested on satisfied clicks, over all items."
    else:
        note = "The log has no satisfaction: tested on clicks, which rewards bait. CT, NR and RR are omitted."
    return ReportSection("The CR paper's protocol", f"{note} {_METHOD_LEGEND}", rows, "ndcg@10")


def build_time_split_section(split: TimeSplitEvaluation) -> ReportSection:
    """Compute each method's mean per-user AUC on the test exposures of `split`."""
    note = (
        f"Mean per-user AUC for {_describe_reward(split)}, on the newest {len(split.test_exposures):,} "
        "exposures. It compares only items that were shown, so it is biased against the logging policy."
    )
    if not (rows := split.compute_aucs()):
        note = _describe_skip(split, "no user has test exposures both with and without a response.")
    elif not (result := split.training_outcome).promoted:
        note += f" unbait has no model for this log ({result.reason})."
    return ReportSection("Split by time", note, rows, "auc")


def build_off_policy_section(split: TimeSplitEvaluation) -> ReportSection:
    """Estimate each method's reward per exposure on the test exposures of `split`."""
    note = (
        f"Self-normalised IPS: {_describe_reward(split)} per exposure. An estimate is not reliable if the "
        "log rarely shows what the method selects: its support is then far from 1, or its effective size "
        "is small."
    )
    if not (rows := split.compute_off_policy_estimates()):
        note = _describe_skip(split, "no test exposure has a propensity and a position. See --served.")
    return ReportSection("Off-policy estimate", note, rows, "value")


def build_replay_section(replay: ReplayEvaluation) -> ReportSection:
    """Score the newest lists of `replay` in time order, and compare unbait with decayed rates."""
    if reason := replay.skip_reason:
        return ReportSection(_REPLAY_TITLE, f"Skipped: {reason}", [], NDCG_COLUMN)
    rows = replay.compare_methods()
    note = (
        f"NDCG@10 for {_describe_reward(replay)}, on {len(replay.test_lists):,} of the newest lists. Each is "
        "reordered from the events before it. A decayed rate has the half-life and the prior that did best "
        "on these lists. `lead` is unbait's gain over that method, with a paired interval. Responses favour "
        "the logged order, so a method also gains by imitating it."
    )
    if not replay.has_visitors:
        note += " These lists have no `user` or `session`, so unbait does not personalize them."
    if not replay.service.model:
        note += f" unbait has no model for this log ({replay.training_outcomes[-1].reason})."
    return ReportSection(_REPLAY_TITLE, note, rows, NDCG_COLUMN)


def _describe_skip(split: TimeSplitEvaluation, reason: str) -> str:
    if not len(split.test_exposures):
        reason = "the log has no `ranking` or `impression` events."
    return f"Skipped: {reason}"


def _describe_reward(evaluation: TimeSplitEvaluation | ReplayEvaluation) -> str:
    return "satisfied clicks" if evaluation.has_satisfaction else "clicks (which rewards bait)"
