"""Recall of the top ten against exact scoring, on a synthetic catalogue in 200 topics with strong tastes.

python -m benchmarks.retrieval [--items N] [--requests N] [--item-share SHARE…]
"""

import argparse
import time

import numpy as np

from tests.support.topic_catalog import Request, TopicCatalog

from .figures import print_heading, print_row

TOPIC_COUNT = 200


def filter_request(request, allowed):
    request.allowed = allowed
    return request


def print_cases(catalog, request_count):
    rng = np.random.default_rng(1)
    tenth = rng.random(len(catalog.keys)) < 0.1

    def print_case(name, make_request, topics=None):
        requests = [make_request(catalog.sample_topic(topics)) for _ in range(request_count)]
        milliseconds = []
        for request in requests:
            start_time = time.process_time()
            catalog.select_top(request)
            milliseconds.append(1000 * (time.process_time() - start_time))
        recall = catalog.measure_recall(requests)
        print_row(name, f"{recall:.3f}", f"{np.median(milliseconds):.2f}", f"{max(milliseconds):.2f}")

    makers = {
        "Trained user": catalog.make_user_request,
        "Session": catalog.make_session_request,
        "Related items": catalog.make_related_request,
    }
    print_case("Anonymous", lambda _: Request())
    for name, make_request in makers.items():
        print_case(name, make_request)
    print_case(
        "User, a tenth of the items", lambda topic: filter_request(catalog.make_user_request(topic), tenth)
    )
    print_case(
        "User, without their favourite topic",
        lambda topic: filter_request(catalog.make_user_request(topic), catalog.topics != topic),
    )
    new_topics = catalog.change_items(0.05, 5)
    for name, make_request in makers.items():
        print_case(f"{name}, in a topic added since the rebuild", make_request, new_topics)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=20, help="in each case")
    parser.add_argument(
        "--item-share", type=float, nargs="+", default=[0.1, 0.5], help="of a vector's variance"
    )
    parser.add_argument("--seed", type=int, default=2000)
    args = parser.parse_args()
    for item_share in args.item_share:
        catalog = TopicCatalog(args.items, TOPIC_COUNT, item_share, args.seed)
        start_time = time.process_time()
        catalog.ranker.build_indexes()
        seconds = time.process_time() - start_time
        title = f"{item_share:.0%} of a vector is the item's own. Indexed in {seconds:.1f} s"
        print_heading(title, "Request", "Recall@10", "Median CPU, ms", "Maximum")
        print_cases(catalog, args.requests)
        del catalog


if __name__ == "__main__":
    main()
