import numpy as np

from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.outcomes import join_outcomes

EXPOSURES = make_facts(EXPOSURE, 1, user=[7, 7, 8], ranking=[1, 2, 3], time=START_TIME + np.arange(3))


def join_with_exposures(*responses):
    return join_outcomes(np.concatenate([*responses, EXPOSURES]))


def test_click_matches_by_ranking_then_user_then_latest_exposure():
    click_time = START_TIME + 9
    assert join_with_exposures(make_facts(CLICK, 1, user=7, ranking=1, time=click_time))[
        "clicks"
    ].tolist() == [1, 0, 0]
    assert join_with_exposures(make_facts(CLICK, 1, user=7, time=click_time))["clicks"].tolist() == [0, 1, 0]
    assert join_with_exposures(make_facts(CLICK, 1, time=click_time))["clicks"].tolist() == [0, 0, 1]


def test_click_timestamped_before_exposure_matches_it():
    assert join_with_exposures(make_facts(CLICK, 1, user=8, time=START_TIME - 5))["clicks"].tolist() == [
        0,
        0,
        1,
    ]


def test_click_in_another_feed_gets_own_outcome():
    outcomes = join_with_exposures(make_facts(CLICK, 1, feed=2, user=7, ranking=1, time=START_TIME + 9))
    assert outcomes[["exposures", "clicks"]].tolist() == [(1, 0), (1, 0), (1, 0), (0, 1)]


def test_satisfaction_needs_click_records_delay_and_can_be_cancelled():
    satisfactions = make_facts(
        SATISFACTION, 1, ranking=[1, 2, 2, 3], amount=[1, 1, -1, 1], time=START_TIME + 40
    )
    outcomes = join_with_exposures(make_facts(CLICK, 1, ranking=[1, 2], time=START_TIME + 9), satisfactions)
    assert outcomes["satisfied"].tolist() == [1, 0, 0]
    assert outcomes["delay"][0] == 40


def test_unlinked_click_matches_no_exposure_in_feed_that_links_clicks():
    outcomes = join_with_exposures(make_facts(CLICK, 1, ranking=[1, 0], time=START_TIME + 9))
    assert outcomes[["exposures", "clicks"]].tolist() == [(1, 1), (1, 0), (1, 0), (0, 1)]


def test_capped_clicks_do_not_match_exposures_of_other_users():
    assert join_with_exposures(make_facts(CLICK, 1, user=9, capped=np.arange(500) >= 5))["clicks"].sum() == 5
