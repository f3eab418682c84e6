"""Gives each test its own feed on a shared daemon."""

import secrets
from urllib.parse import quote

from tests.support.events import make_counts, make_item

KEYS = {"admin_keys": "admin-key-for-tests", "read_keys": "read-key-for-tests"}


class FeedFixture:
    """Items are global, so each id starts with the feed's name. Methods use a `name`, which is the rest."""

    def __init__(self, daemon):
        self.daemon, self.feed = daemon, f"f{secrets.token_hex(3)}"
        self.path = f"/feeds/{self.feed}"

    def get_item_id(self, name):
        return f"{self.feed}-{name}"

    def get_item_path(self, name):
        return f"{self.path}/items/{quote(self.get_item_id(name), safe='')}"

    def make_item_events(self, name, exposures=2000, clicks=200, satisfied=100, **fields):
        fields = {"title": f"Story {name}", "feeds": [self.feed]} | fields
        return [
            make_item(self.get_item_id(name), **fields),
            make_counts(self.get_item_id(name), exposures, clicks, satisfied=satisfied, feed=self.feed),
        ]

    def publish_items(self, *event_groups):
        self.daemon.send_events(*(event for events in event_groups for event in events))
        return self

    def publish_six_items(self):
        """In every order, a ranks first and f last. The first three have the category sport."""
        return self.publish_items(
            *(
                self.make_item_events(name, 20_000, 6000 - 900 * n, 3000 - 450 * n, **fields)
                for n, name in enumerate("abcdef")
                for fields in [
                    {"category": "sport" if n < 3 else "arts", "words": 100 * n, "tags": ["x", name]}
                ]
            )
        )

    def send_headline_counts(self, name, headlines):
        """`headlines` maps each headline to its exposures, clicks and satisfied clicks."""
        self.daemon.send_events(
            *(
                make_counts(
                    self.get_item_id(name),
                    exposures,
                    clicks,
                    satisfied=satisfied,
                    feed=self.feed,
                    headline=headline,
                )
                for headline, (exposures, clicks, satisfied) in headlines.items()
            )
        )

    def get_item_names(self, reply):
        return [entry["item"].removeprefix(self.get_item_id("")) for entry in reply["items"]]

    def get_order(self, **params):
        return "".join(self.get_item_names(self.daemon.get_json(self.path, **{"explore": False} | params)))

    def rank_items(self, names, user=None, **params):
        body = {"items": list(map(self.get_item_id, names)), "user": user}
        reply = self.daemon.http.post(f"/rank/{self.feed}", params={"explore": False} | params, json=body)
        return "".join(self.get_item_names(reply.raise_for_status().json()))

    def patch_controls(self, name, **change):
        return self.daemon.http.patch(f"{self.get_item_path(name)}/controls", json=change)

    def patch_rules(self, **change):
        return self.daemon.http.patch(f"{self.path}/rules", json=change)
