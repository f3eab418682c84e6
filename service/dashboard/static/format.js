// Display formats for numbers and times. A null or undefined value is formatted as a dash.
const withPlaceholder = (format) => (value) => (value == null ? "–" : format(value));
const createTimeFormatter = (options) =>
  withPlaceholder((epochSeconds) => new Date(epochSeconds * 1000).toLocaleString(undefined, options));

export const formatCount = withPlaceholder((value) => Math.round(value).toLocaleString("en"));
export const formatPercent = withPlaceholder((fraction) => {
  const digits = fraction === 0 || Math.abs(fraction) >= 0.1 ? 0 : Math.abs(fraction) >= 0.01 ? 1 : 2;
  return `${(fraction * 100).toFixed(digits)}%`;
});
export const formatSignedPercent = withPlaceholder(
  (fraction) => `${fraction < 0 ? "−" : "+"}${formatPercent(Math.abs(fraction))}`,
);
export const formatFactor = withPlaceholder((factor) => `${Number(factor.toPrecision(2))}×`);
export const formatDuration = withPlaceholder((seconds) => {
  if (seconds && seconds < 1) return `${formatCount(seconds * 1000)} ms`;
  return `${seconds < 10 ? Number(seconds.toFixed(1)) : formatCount(seconds)} s`;
});
export const formatTime = createTimeFormatter({ timeStyle: "medium" });
export const formatDateTime = createTimeFormatter({ dateStyle: "medium", timeStyle: "short" });
export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Returns the entry's title, or its item id if the title is blank. */
export const getDisplayTitle = (entry) => String(entry.title ?? "").trim() || entry.item;

/** Returns `numerator / denominator`, at most 1, or null if `denominator` is 0. */
export const computeRate = (numerator, denominator) =>
  denominator ? Math.min(numerator / denominator, 1) : null;
