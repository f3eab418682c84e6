"""Explains why a feed does not serve an item, whatever its score, pin or boost. Editors read the reasons."""

from unbait.service.serving.state.field_columns import FieldColumns
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.profiles.profile import Profile
from unbait.stream.repositories.editorial.item_eligibility import EligibilityInputs, read_eligibility_inputs
from unbait.stream.repositories.editorial.overrides import NO_RULES, FeedRules, VisibilityOverride
from unbait.stream.storage.store import Transaction


def find_exclusion(state: ServingState, feed: str, item_id: str, now: float) -> str | None:
    """Returns why `feed` excludes `item_id` in `state` at Unix time `now`, or None if it may serve it."""
    catalog = state.catalog
    if (row := catalog.get_row(item_id)) < 0:
        return "it was idle, and has been dropped"
    inputs = EligibilityInputs(
        catalog.profiles.get(row, Profile()),
        catalog.visibility_overrides.get(row, VisibilityOverride()),
        state.rules.get(feed, NO_RULES),
    )
    return _explain_exclusion(inputs, feed, now) or _explain_age_limit(state, feed, row, inputs.feed_rules)


def is_servable(transaction: Transaction, feed: str, item_id: str, state: ServingState | None = None) -> bool:
    """Returns whether `feed` may serve `item_id` as of `transaction`, which may be ahead of this process.

    The item's age comes from `state`. Without one, `max_age_hours` is not checked.
    """
    inputs = read_eligibility_inputs(transaction, feed, item_id)
    if inputs is None or _explain_exclusion(inputs, feed, transaction.now):
        return False
    return not (state and _explain_age_limit(state, feed, state.catalog.get_row(item_id), inputs.feed_rules))


def _explain_age_limit(state: ServingState, feed: str, row: int, rules: FeedRules) -> str | None:
    if row >= 0 and state.catalog.published_times[row] < state.get_earliest_published_time(feed, rules):
        return f"it is older than the feed's limit of {rules.max_age_hours:g} hours"
    return None


def _explain_exclusion(inputs: EligibilityInputs, feed: str, now: float) -> str | None:
    profile, override, rules = inputs
    if override.expiry_time <= now:
        return "an editor has hidden it" if override.hidden else "the expiry that an editor set has passed"
    if profile.expiry_time <= now:
        is_hidden = profile.fields.get("hidden")
        return "the site has hidden it" if is_hidden else "the expiry that the site set has passed"
    if not profile.is_in_feed(feed):
        return "the site has limited it to other feeds"
    columns = FieldColumns({0: profile})
    failed_filters = [text for text in rules.filters if not columns.get_filter_mask((text,), 1)[0]]
    return f"the feed's filter {failed_filters[0]} leaves it out" if failed_filters else None
