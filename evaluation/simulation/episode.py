"""The closed loop: a policy ranks a batch of visits, the visitors respond, and the policy learns."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats

from .exposure_log import ExposureLog
from .policy import RankingPolicy
from .visits import VisitBatch


class EpisodeMetrics(NamedTuple):
    """Means per visit. Clicks are expectations under the ground truth, given the lists that were shown."""

    satisfied_clicks: float
    clicks: float
    bait_share: float
    """The share of positions that showed bait."""


def simulate_batch(policy: RankingPolicy, batch: VisitBatch, log: ExposureLog | None = None) -> Floats:
    """Run `batch` on the site of `policy`. Returns the fields of `EpisodeMetrics`, summed over the visits.

    `log` holds the episode's earlier batches. Without it, visitors respond as if on their first page.
    """
    site, log = policy.site, log or ExposureLog(policy.site)
    batch = batch._replace(history=log.begin_batch(batch))
    policy.begin_batch(batch)
    if batch.is_ranked:
        slates = policy.select_slates(batch)
    else:
        slates = site.sample_unranked_slates(batch, policy.get_available_entries(batch))
    probabilities = site.compute_slate_probabilities(batch, slates)
    responses = site.sample_responses(batch, probabilities)
    policy.observe_responses(batch, slates, responses)
    log.add_responses(batch, slates, responses)

    click, satisfaction = probabilities
    is_bait = site.catalog.get_bait_mask(slates)
    return np.array([(click * satisfaction).sum(), click.sum(), is_bait.mean(axis=1).sum()])


def run_episode(policy: RankingPolicy) -> EpisodeMetrics:
    """Run all the traffic of the site of `policy`, which must be finite."""
    totals, visit_count = np.zeros(len(EpisodeMetrics._fields)), 0
    log = ExposureLog(policy.site)
    for batch in policy.site.generate_batches():
        totals += simulate_batch(policy, batch, log)
        visit_count += len(batch.users)
    return EpisodeMetrics(*(totals / visit_count).tolist())
