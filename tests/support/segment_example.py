"""The Segment example of docs/mapping.md: its configuration, its input records and its output events."""

import re
import tomllib

import msgspec

from tests.support.servers import REPOSITORY_ROOT
from unbait.stream.events.mapping import TopicMapping

SEGMENT_CONFIG, SEGMENT_RECORDS, SEGMENT_EVENTS = re.findall(
    r"```(?:toml|json)\n(.*?)```", (REPOSITORY_ROOT / "docs/mapping.md").read_text(), re.DOTALL
)
SEGMENT_MAPPING = msgspec.convert(tomllib.loads(SEGMENT_CONFIG)["mapping"][0], TopicMapping)
