"""Measures how soon the demo separates bait. Bait is counted by the simulation's ground truth.

Run it as `python -m tests.integration.dashboard.measure_demo [SEED…]`.
"""

import sys
import tempfile
import time

import numpy as np

from tests.support.daemon import UNBAIT_COMMAND, Daemon
from tests.support.waiting import wait_until
from unbait.evaluation.simulation.sites.news_stories import generate_stories

FEED_PATH = "/feeds/default"
SAMPLE_SECONDS = (30, 60)


class DemoDaemon(Daemon):
    def start_without_waiting(self):
        self.spawn_process([*UNBAIT_COMMAND, "demo", "--port", self.port, "--seed", self.settings["seed"]])


def compute_satisfied_rate(headline):
    return headline.click_probability * headline.satisfaction_probability


def measure_demo(demo, seed):
    stories = {story.id: story for story in generate_stories(np.random.default_rng(seed))}

    def count_bait(entries):
        return sum(stories[entry["item"]].get_headline(entry["title"]).is_bait for entry in entries)

    wait_until(demo.get_feed_order)
    start_time = time.monotonic()
    for seconds in SAMPLE_SECONDS:
        time.sleep(start_time + seconds - time.monotonic())
        overview = demo.get_json(f"{FEED_PATH}/overview", n=10)
        bait_list = demo.get_json(f"{FEED_PATH}/bait")["bait"]
        exposure_count = overview["totals"]["exposures"]
        ctr_bait_count, score_bait_count = count_bait(overview["by_ctr"]), count_bait(overview["ranking"])
        print(f"seed {seed}, {seconds} s, {exposure_count:,} exposures, model {overview['model']}")
        print(f"  bait in the top ten: {ctr_bait_count} by click rate, {score_bait_count} by score")
        false_positive_count = len(bait_list) - count_bait(bait_list)
        print(f"  the bait list: {len(bait_list)} items, {false_positive_count} false positives")
        for test in demo.get_json(f"{FEED_PATH}/headlines")["tests"]:
            story = stories[test["item"]]
            leader = story.get_headline(test["leader"])
            best_headline = max(story.title, story.alternative, key=compute_satisfied_rate)
            kind = "bait" if leader.is_bait else "non-bait"
            outcome = "correct" if leader is best_headline else "incorrect"
            print(f"  {story.id}: the {kind} headline leads at {test['confidence']:.0%}, which is {outcome}")


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:] or "01234"):
        with tempfile.TemporaryDirectory() as directory, DemoDaemon(directory, seed=seed) as demo:
            measure_demo(demo, seed)
