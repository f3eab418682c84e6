"""An item's or a user's profile. Each field has the value of the latest event that set it."""

import math
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from unbait.scoring.facts import Fields, HeadlineVariant
from unbait.stream.events import limits
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.timestamps import parse_publication_time

from .headline_changes import measure_rewrite

CONTROL_FIELDS = frozenset({"hidden", "expires", "feeds"})
"""Fields that determine where an item may be served. They are not features of the model."""
MAX_REMOVALS = limits.MAX_FIELDS


class ProfileEdit(NamedTuple):
    """The content of an `item` or a `user` event."""

    is_item: bool
    subject_id: str
    """The id of the item or the user."""
    values: dict[str, Any]
    """By field name. None removes the field."""
    time: float


class Profile(msgspec.Struct, gc=False, omit_defaults=True):
    """Stored as JSON, so each `name=` is part of the state format. Times are in Unix seconds."""

    fields: dict[str, Any] = {}
    field_times: dict[str, float] = field(default_factory=dict, name="times")
    """When each field was set or removed. A removal is recorded, so that an older value cannot undo it."""
    version: int = field(default=0, name="edit")
    """The sequence number, among the commits that edit profiles, of the last one that changed this one."""
    commit_time: float = field(default=0, name="touched")
    """The time of that commit."""
    rewrite_time: float = field(default=0, name="retitled")
    """When an edit last replaced all of the headlines. Ending a test with one of them does not count."""
    rewrite_fraction: float = field(default=1, name="rewritten")
    """How much that edit changed the wording, from 0 to 1."""
    former_headlines: dict[str, float] = field(default_factory=dict, name="former")
    """Each earlier headline, with the time until which it was the first headline, or 0 if it never was."""
    site_headlines: list[str] | None = None
    """The `headlines` that events last supplied. An editor or a title correction may have overridden them."""
    headlines_since: float = 0
    """When `headlines` or the title last changed. An event that repeats them does not advance it."""
    tombstone: bool = False
    """Whether retention has dropped all fields but CONTROL_FIELDS."""
    first_edit_time: float | None = field(default=None, name="first")
    """The time of an item's earliest `item` event. State format 1 does not have it."""

    def merge_edit(self, edit: ProfileEdit) -> list[str]:
        """Apply `edit`. Returns the editor's headlines that it replaced, if any."""
        self._clamp_future_times()
        self.tombstone = False
        if not edit.is_item:
            self._merge_fields(edit)
            self._trim_removals()
            return []
        self.first_edit_time = min(self._get_first_edit_time(), edit.time)
        old_title, old_headlines = self.title, self.headlines
        self._merge_fields(edit)
        is_title_corrected = _is_correction(old_title, self.title)
        replaced = []
        if is_title_corrected or "headlines" in edit.values:
            replaced = self._merge_headlines(edit, is_title_corrected)
        self._trim_removals()
        self._record_headline_change(old_headlines, edit.time)
        return replaced

    def override_headlines(self, headlines: list[str], now: float) -> None:
        """Apply an editor's `headlines` at time `now`, regardless of the timestamps of the item's events."""
        self._clamp_future_times()
        self.tombstone, self.site_headlines = False, self._get_site_headlines()
        old_headlines = self.headlines
        self._set_headlines(headlines, now)
        self._record_headline_change(old_headlines, now)

    def to_tombstone(self) -> Profile:
        """CONTROL_FIELDS with their times, so that neither later traffic nor a replay undoes a takedown."""
        return Profile(
            {name: value for name, value in self.fields.items() if name in CONTROL_FIELDS},
            {name: time for name, time in self.field_times.items() if name in CONTROL_FIELDS},
            commit_time=self.commit_time,
            tombstone=True,
            first_edit_time=time if math.isfinite(time := self.published_time) else None,
        )

    @property
    def expiry_time(self) -> float:
        """When the item leaves every feed: 0 if it is hidden, and infinity if it does not expire."""
        return 0.0 if self.fields.get("hidden") else float(self.fields.get("expires", math.inf))

    @property
    def stated_published_time(self) -> float | None:
        """The `published` field in Unix seconds, or None if it is absent or is no time."""
        return parse_publication_time(self.fields.get("published"))

    @property
    def published_time(self) -> float:
        """`stated_published_time`, else the time of the earliest `item` event, else infinity."""
        return self.stated_published_time or self._get_first_edit_time()

    def is_in_feed(self, feed: str) -> bool:
        """Whether the `feeds` field is absent or lists `feed`."""
        return feed in self.fields.get("feeds", (feed,))

    @property
    def headlines(self) -> list[str]:
        """The headlines that may be shown: several in a test, otherwise the title if there is one."""
        return self.fields.get("headlines") or ([] if (title := self.title) is None else [str(title)])

    @property
    def title(self) -> Any:
        """The `title` field, else the `headline` field, else None."""
        return self.fields.get("title", self.fields.get("headline"))

    def get_features(self) -> Fields:
        """The model's input: the fields except CONTROL_FIELDS and a `published` that is a time.

        The first of `headlines` is its `title`.
        """
        features = {name: value for name, value in self.fields.items() if name not in CONTROL_FIELDS}
        if "published" in features and self.stated_published_time:
            del features["published"]
        # In a user's profile, `headlines` is an ordinary field of any type.
        if isinstance(headlines := features.get("headlines"), list) and headlines:
            features["title"] = features.pop("headlines")[0]
        return features

    def get_headline_variants(self, item: int) -> list[HeadlineVariant]:
        """A variant of the item with key `item` for each of its other current and former headlines."""
        headlines, features = self.headlines, self.get_features()
        end_times = dict.fromkeys(headlines[1:], 0.0) | self.former_headlines
        title_field = "headline" if "title" not in features and "headline" in features else "title"
        return [
            HeadlineVariant(
                item,
                hash_id(headline),
                end_time,
                None if [headline] == headlines[:1] else {**features, title_field: headline},
            )
            for headline, end_time in end_times.items()
        ]

    def _get_first_edit_time(self) -> float:
        """Without `first_edit_time`, the oldest field time is the best estimate. Infinity if none is set."""
        return self.first_edit_time or min(filter(None, self.field_times.values()), default=math.inf)

    def _merge_fields(self, edit: ProfileEdit) -> None:
        """Apply the last-writer-wins rule to each field of `edit`, except an item's `headlines`."""
        time = edit.time
        for name, value in edit.values.items():
            if time >= self.field_times.get(name, 0) and not (name == "headlines" and edit.is_item):
                self._set_field(name, value, time)

    def _set_field(self, name: str, value: Any, time: float) -> None:
        self.field_times[name] = time
        if value is None:
            self.fields.pop(name, None)
        else:
            self.fields[name] = value

    def _set_headlines(self, headlines: list[str], time: float) -> None:
        if headlines or "headlines" in self.fields:
            self._set_field("headlines", headlines or None, self.field_times.get("headlines", 0))
        self.headlines_since = time

    def _get_site_headlines(self) -> list[str]:
        if self.site_headlines is not None:
            return self.site_headlines
        # State format 1 has no `site_headlines`. There, a single headline that is also a former one is the
        # winner that an editor kept.
        current: list[str] = self.fields.get("headlines", [])
        is_kept_winner = len(current) == 1 and current[0] in self.former_headlines
        return list(self.former_headlines) if is_kept_winner else current

    def _merge_headlines(self, edit: ProfileEdit, is_title_corrected: bool) -> list[str]:
        """A changed list replaces `headlines`. Otherwise a corrected title removes them.

        Returns the editor's headlines that were replaced, if any.
        """
        current: list[str] = self.fields.get("headlines", [])
        site = self._get_site_headlines()
        is_overridden, is_applied = set(current) != set(site), False
        if "headlines" in edit.values and edit.time >= self.field_times.get("headlines", 0):
            self.field_times["headlines"], sent = edit.time, edit.values["headlines"] or []
            is_changed, is_retracted = set(sent) != set(site), False
            if is_overridden:
                is_changed = not {*site, *self.former_headlines}.issuperset(sent)
                # An empty list ends a test. A kept winner has already ended it, so the winner remains.
                removes_current = bool((set(site) - set(sent)) & set(current))
                is_retracted = removes_current and (bool(sent) or len(current) > 1)
            if is_applied := is_retracted or (is_changed and not self._is_superseded(edit)):
                self._set_headlines(sent, edit.time)
            if is_applied or not sent or (is_changed and not current):
                site = sent
        if is_title_corrected and not is_applied and (is_overridden or edit.time >= self.headlines_since):
            self._set_headlines([], edit.time)
        self.site_headlines = site if site or "headlines" in self.fields else None
        return current if is_overridden and current != self.headlines else []

    def _is_superseded(self, edit: ProfileEdit) -> bool:
        """Whether the `headlines` of `edit` predate an editor's change or the current title."""
        title = edit.values.get("title", None if "title" in self.fields else edit.values.get("headline"))
        return edit.time < self.headlines_since or title not in (None, self.title)

    def _clamp_future_times(self) -> None:
        """State format 1 may hold field times slightly after their commit, which would block later edits."""
        if self.commit_time and max(self.field_times.values(), default=0) > self.commit_time:
            for name, time in self.field_times.items():
                if 0 < time - self.commit_time <= limits.MAX_CLOCK_SKEW_SECONDS:
                    self.field_times[name] = self.commit_time

    def _record_headline_change(self, old_headlines: list[str], time: float) -> None:
        """Update `former_headlines` and the rewrite fields, if `old_headlines` were replaced at `time`."""
        if not old_headlines or old_headlines == (new_headlines := self.headlines):
            return
        if time >= self.rewrite_time and (fraction := measure_rewrite(old_headlines, new_headlines)):
            self.rewrite_time, self.rewrite_fraction = time, fraction
        former = self.former_headlines | {
            headline: self.former_headlines.get(headline, 0) for headline in old_headlines
        }
        if old_headlines[:1] != new_headlines[:1]:
            former[old_headlines[0]] = time
        kept = [entry for entry in former.items() if len(entry[0]) <= limits.MAX_HEADLINE_LENGTH]
        self.former_headlines = dict(kept[-limits.MAX_HEADLINES :])

    def _trim_removals(self) -> None:
        """Keep the times of only the newest MAX_REMOVALS removed fields, and of removed CONTROL_FIELDS."""
        times = self.field_times
        if len(times) - len(self.fields) > MAX_REMOVALS:
            removed = [name for name in times if name not in self.fields and name not in CONTROL_FIELDS]
            for name in sorted(removed, key=times.__getitem__)[:-MAX_REMOVALS]:
                del times[name]


def _is_correction(old_title: Any, new_title: Any) -> bool:
    """Whether both titles are present, and differ in more than whitespace."""
    if not (old_title and new_title) or (old := str(old_title)) == (new := str(new_title)):
        return False
    return old.split() != new.split()


decode_profile = msgspec.json.Decoder(Profile).decode
