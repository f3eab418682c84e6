// An item's verdict and overrides. Each badge has a text label, so none relies on colour alone.
import { formatDateTime, formatFactor } from "../format.js";
import { html } from "../ui.js";

const VERDICT_LABELS = { bait: "Bait", held_back: "Weak headline" };

const describeExpiry = (expires) =>
  `${expires * 1000 > Date.now() ? "Expires" : "Expired"} ${formatDateTime(expires)}`;

export function Badges({ verdict, flagged, headline, controls: { pin, boost, hidden, expires } }) {
  const badges = [
    [verdict === "bait" ? "danger" : "info", VERDICT_LABELS[verdict]],
    ["warning", flagged && "More clicks than exposures"],
    ["success", headline && "Headline test"],
    ["override", pin && `Pinned to ${pin}`],
    ["override", boost && `${boost > 1 ? "Boosted" : "Lowered"} ${formatFactor(boost)}`],
    ["override", hidden && "Hidden"],
    ["override", expires != null && describeExpiry(expires)],
  ];
  return badges.map(([variant, label]) => label && html`<span class="badge ${variant}">${label}</span>`);
}
