"""Merging edits into a profile."""

import json
from itertools import permutations

import msgspec
import pytest

from unbait.stream.profiles.profile import MAX_REMOVALS, Profile, ProfileEdit, decode_profile


def merge_edits(profile, *edits):
    for time, values in edits:
        profile.merge_edit(ProfileEdit(True, "a", values, time))
    return profile


def test_merge_keeps_every_live_field_and_bounds_removals():
    profile = merge_edits(Profile(), (1, {"title": "Title", "hidden": None}))
    for time in range(2, 5):
        merge_edits(profile, (time, {f"set{time}-{n}": n for n in range(1000)}))
        merge_edits(profile, (time, {f"removed{time}-{n}": None for n in range(1000)}))
    assert (profile.fields["title"], len(profile.fields)) == ("Title", 3001)
    assert len(profile.field_times) == 3001 + MAX_REMOVALS + 1
    assert {"hidden", "removed4-0"} <= profile.field_times.keys()


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([{"title": "T", "headlines": ["A", "B"]}, {"title": "U"}], ["U"]),
        ([{"title": "T"}, {"title": "U"}, {"headlines": ["A", "B"]}], ["A", "B"]),
        ([{"title": "T", "headlines": ["T", "B"]}, {"title": "U", "headlines": ["U", "B"]}], ["U", "B"]),
        ([{"title": "T", "headlines": ["A", "B"]}, {"title": "T", "words": 5}], ["A", "B"]),
        ([{"title": "T", "headlines": ["A", "B"]}, {"headlines": None}], ["T"]),
    ],
)
def test_served_headlines_do_not_depend_on_arrival_order(edits, expected):
    for ordered in permutations(enumerate(edits, 1)):
        assert merge_edits(Profile(), *ordered).headlines == expected


@pytest.mark.parametrize(
    ("override", "time", "values", "expected"),
    [
        (["A"], 3, {"headlines": ["A", "B", "C"]}, ["A"]),  # sent before the editor's change
        (["A"], 3, {"title": "U"}, ["U"]),
        (["A"], 9, {"headlines": ["B"]}, ["B"]),
        ([], 9, {"headlines": ["A", "B"]}, ["T"]),
        (["A", "B", "C"], 9, {"headlines": ["A", "B"]}, ["A", "B", "C"]),
        (["A", "B", "C"], 9, {"headlines": None}, ["T"]),
    ],
)
def test_event_after_an_editor_override_gives_the_expected_headlines(override, time, values, expected):
    profile = merge_edits(Profile(), (1, {"title": "T", "headlines": ["A", "B"]}))
    profile.override_headlines(override, 5)
    assert merge_edits(profile, (time, values)).headlines == expected


def test_format_1_profile_keeps_its_winner_and_accepts_a_takedown():
    stored = b"""{"fields": {"title": "T", "headlines": ["A"], "hidden": false}, "touched": 1000,
        "times": {"title": 1, "headlines": 2, "hidden": 1240}, "former": {"A": 0, "B": 0}}"""
    profile = merge_edits(decode_profile(stored), (1001, {"hidden": True, "headlines": ["A", "B"]}))
    assert (profile.expiry_time, profile.headlines) == (0, ["A"])


def test_whitespace_change_is_not_a_title_correction():
    profile = Profile()
    profile.merge_edit(ProfileEdit(True, "a", {"title": "Ten dead in storm"}, 1e9))
    profile.override_headlines(["Storm kills ten"], 1e9 + 1)
    profile.merge_edit(ProfileEdit(True, "a", {"title": " Ten  dead in storm "}, 1e9 + 2))
    assert profile.headlines == ["Storm kills ten"]


def test_stored_field_names_are_stable():
    profile = merge_edits(Profile(version=3, commit_time=9), (1, {"title": "Aa"}), (2, {"title": "Ab"}))
    profile.rewrite_fraction = 0.5
    assert json.loads(msgspec.json.encode(profile)) == {
        "fields": {"title": "Ab"},
        "times": {"title": 2},
        "edit": 3,
        "touched": 9,
        "retitled": 2,
        "rewritten": 0.5,
        "former": {"Aa": 2},
        "headlines_since": 2,
        "first": 1,
    }
