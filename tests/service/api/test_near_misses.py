import pytest

from unbait.service.api.protocol.near_misses import find_near_miss
from unbait.service.api.protocol.parameters import FeedParameters

NEAR_MISSES = {
    "user": ["usr", "uesr", "User", "user_id", "userId", "users"],
    "session": ["sesion", "session_id", "sessionID"],
    "item": ["itme", "items", "item_id"],
    "exclude": ["exlcude", "excluded", "exclude_ids", "exclude[0]"],
    "context": ["contxt", "context.device", "context%5Bdevice%5D"],
    "fields": ["field", "feilds"],
    "n": ["N"],
    None: [
        "_",
        "t",
        "v",
        "id",
        "ts",
        "cb",
        "time",
        "version",
        "utm_source",
        "feed",
        "nocache",
        "callback",
        "cat",
    ],
}


@pytest.mark.parametrize("expected", NEAR_MISSES)
def test_only_a_misspelling_is_a_near_miss(expected):
    matches = {name: find_near_miss(name, FeedParameters.__struct_fields__) for name in NEAR_MISSES[expected]}
    assert matches == dict.fromkeys(matches, expected)
