// Display text for feed rules, audit entries and sample sizes.
import { formatCount, formatDateTime, formatFactor } from "./format.js";

export const OPERATOR_LABELS = {
  "=": "is",
  "!=": "is not",
  ">=": "is at least",
  "<=": "is at most",
  ">": "is over",
  "<": "is under",
};

const FILTER_PATTERN = /^(.+?)(!=|<=|>=|[=<>])(.+)$/s;

export const describeFilter = (filter) =>
  filter.replace(
    FILTER_PATTERN,
    (_, field, operator, value) => `${field} ${OPERATOR_LABELS[operator]} ${value.split("|").join(" or ")}`,
  );
export const describeCap = (field, maxItems) => `at most ${maxItems} per ${field}`;
export const describeCaps = (caps) =>
  Object.entries(caps).map(([field, maxItems]) => describeCap(field, maxItems));
export const describeMaxAge = (hours) => `items over ${hours} ${hours === 1 ? "hour" : "hours"} old left out`;

function describeHeadlineChange(headlines) {
  if (!headlines?.length) return "Back to its title";
  return `${headlines.length > 1 ? "Testing" : "Headline set to"} “${headlines.join("”, “")}”`;
}

/** Maps an audit entry's `control` to a function of its `after` and `before` values. */
const CHANGE_FORMATTERS = {
  pin: (position) => (position ? `Pinned to place ${position}` : "Unpinned"),
  boost: (factor) => (factor ? `Boost set to ${formatFactor(factor)}` : "Boost removed"),
  hidden: (isHidden) => (isHidden ? "Hidden" : "Shown again"),
  expires: (time) => (time == null ? "Expiry removed" : `Set to expire ${formatDateTime(time)}`),
  filters: (filters) => `Filters set to ${filters.map(describeFilter).join("; ") || "none"}`,
  caps: (caps) => `Caps set to ${describeCaps(caps).join("; ") || "none"}`,
  unclicked: (isEnabled) => (isEnabled ? "Clicked items left out" : "Clicked items served again"),
  max_age_hours: (hours) => (hours ? `Age limit set: ${describeMaxAge(hours)}` : "Age limit removed"),
  headlines: describeHeadlineChange,
  model: (version) => `Switched to model ${version}, and held it`,
  model_hold: (_, version) => `Released the hold on model ${version}`,
  feed: (_, name) => `Deleted the feed ${name}`,
};

export const describeChange = (control, after, before) =>
  CHANGE_FORMATTERS[control]?.(after, before) ?? control;

/** Returns how many more exposures the entry's click rate needs, or null if it needs none. */
export function describeMissingData({ enough_data, flagged, exposures, exposures_needed }) {
  if (enough_data || flagged) return null;
  if (exposures_needed == null) return "no clicks yet";
  return `needs about ${formatCount(Number((exposures_needed - exposures).toPrecision(2)))} more exposures`;
}
