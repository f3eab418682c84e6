"""Maps records in a user's own JSON format to events, by rules of JMESPath expressions."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, get_args

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult
from msgspec import Meta, Struct

from .decoder import InvalidEventError, decode_event
from .normalization import Document, get_field_values
from .schema import Event, format_id

_PARTS_BY_KIND = {kind.__struct_config__.tag: kind.__struct_fields__ for kind in get_args(Event)}
_UNMAPPED_PREFIX = "unmapped: "
# An expression copied from a web page may hold no-break spaces, which are kept only within quotes.
_QUOTED_OR_NBSP = re.compile(r"""((['"`])(?:\\.|[^\\])*?\2)|\xa0""")
_EXPLICIT_NULL = "\0null"


class MappingRule(Struct, forbid_unknown_fields=True):
    """Produces one event for a record that satisfies `when`, or one for every element of `each`."""

    event: Literal["item", "user", "ranking", "impression", "interaction", "counts"]
    type: str | None = None
    when: str | None = None
    each: str | None = None
    set: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_expressions(self.set, _PARTS_BY_KIND[self.event], f"`{self.event}` events")
        for expression in filter(None, (self.when, self.each)):
            _compile_expression(expression)

    def build_documents(self, record: Document, defaults: dict[str, str]) -> Iterator[Document]:
        """The unvalidated events of `record`. `defaults` holds expressions for the parts not in `set`."""
        if self.when and not _evaluate_expression(self.when, record):
            return
        scopes = [record]
        if self.each:
            if not isinstance(elements := _evaluate_expression(self.each, record), list):
                raise InvalidEventError(
                    f"`each` needs a list, and `{self.each}` gave {json.dumps(elements)[:40]}"
                )
            scopes = [record | {"each": element} for element in elements]
        expressions = defaults | self.set
        for scope in scopes:
            values = {"type": self.type} | {
                part: _evaluate_expression(expression, scope) for part, expression in expressions.items()
            }
            if fields_expression := expressions.get("fields"):
                values["fields"] = _omit_absent_fields(values["fields"], fields_expression, scope)
            yield {"event": self.event} | {part: value for part, value in values.items() if value is not None}


class TopicMapping(Struct, forbid_unknown_fields=True):
    """The rules for reading `topics`. `set` applies to every rule that does not set the same part."""

    topics: Annotated[list[str], Meta(min_length=1)]
    rule: Annotated[list[MappingRule], Meta(min_length=1)]
    set: dict[str, str] = {}

    def __post_init__(self) -> None:
        all_parts = tuple(part for parts in _PARTS_BY_KIND.values() for part in parts)
        _check_expressions(self.set, all_parts, "events")

    def map_record(self, record: bytes) -> list[bytes]:
        """The encoded events of `record`.

        Raises InvalidEventError if any of them is invalid, so that replaying the record duplicates none.
        """
        parsed_record, events = _parse_record(record), []
        id_counts: Counter[tuple[str, str]] = Counter()
        for rule_number, rule in enumerate(self.rule, 1):
            try:
                for document in rule.build_documents(parsed_record, self.set):
                    # Events that share their record's id would otherwise be dropped as duplicates.
                    if (id := format_id(document.get("id"))) and rule.event != "ranking":
                        id_counts[rule.event, id] += 1
                        if id_counts[rule.event, id] > 1:
                            document["id"] = f"{id}#{id_counts[rule.event, id]}"
                    events.append(msgspec.json.encode(document))
                    decode_event(events[-1])
            except (ValueError, RecursionError) as error:
                raise InvalidEventError(f"rule {rule_number}: {error}") from None
        return events


def wrap_unmapped_record(topic: str, record: bytes, reason: str) -> bytes:
    """A record that the decoder rejects, quoting `reason`. It holds `topic` and the bytes of `record`."""
    original = record.decode(errors="surrogateescape")
    wrapper = {"event": _UNMAPPED_PREFIX + reason[:200], "topic": topic, "original": original}
    return json.dumps(wrapper).encode()


def unwrap_unmapped_record(record: bytes) -> tuple[str, bytes] | None:
    """The topic and the original that `wrap_unmapped_record` put in `record`, or None for any other."""
    try:
        wrapper = json.loads(record)
        if wrapper["event"].startswith(_UNMAPPED_PREFIX):
            return wrapper["topic"], wrapper["original"].encode(errors="surrogateescape")
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        pass
    return None


def _parse_record(record: bytes) -> Document:
    payload = record[5:] if record[:1] == b"\0" else record  # a schema registry's prefix
    try:
        return msgspec.json.decode(payload.decode("utf-8-sig"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidEventError(f"the record is not a JSON object in UTF-8: {error}") from None


def _omit_absent_fields(fields: Any, expression: str, scope: Document) -> Any:
    """Keep a null field, which removes the stored value, only if the record or `expression` holds that null.

    JMESPath gives null for an absent key too, so `expression` is evaluated again with the nulls marked.
    """
    if None not in (values := get_field_values(fields)).values():
        return fields
    try:
        marked = _evaluate_expression(expression.replace("`null`", f"'{_EXPLICIT_NULL}'"), _mark_nulls(scope))
    except InvalidEventError:  # a JMESPath function does not accept the marker's type
        marked = None
    removed = {name for name, value in get_field_values(marked).items() if value == _EXPLICIT_NULL}
    return {name: value for name, value in values.items() if value is not None or name in removed}


def _mark_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mark_nulls(element) for key, element in value.items()}
    if isinstance(value, list):
        return list(map(_mark_nulls, value))
    return _EXPLICIT_NULL if value is None else value


def _evaluate_expression(expression: str, scope: Document) -> Any:
    try:
        return _compile_expression(expression).search(scope)
    except Exception as error:  # jmespath propagates built-in exceptions, such as TypeError for 1 > "a"
        raise InvalidEventError(f"`{expression}` failed: {error}") from None


@cache
def _compile_expression(expression: str) -> ParsedResult:
    try:
        return jmespath.compile(_QUOTED_OR_NBSP.sub(lambda match: match[1] or " ", expression))
    except JMESPathError as error:
        raise ValueError(
            f"`{expression}` is not JMESPath ({str(error).splitlines()[0].rstrip(': ')})"
        ) from None


def _check_expressions(expressions: dict[str, str], parts: tuple[str, ...], subject: str) -> None:
    """Raise ValueError unless each key of `expressions` is one of `parts`, and each value compiles."""
    for part, expression in expressions.items():
        if part not in parts:
            hint = "".join(f" (did you mean `{match}`?)" for match in get_close_matches(part, parts, 1))
            raise ValueError(f"{subject} have no part `{part}`{hint}")
        _compile_expression(expression)
