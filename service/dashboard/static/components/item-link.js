// An item's title, linked to its view.
import { getDisplayTitle } from "../format.js";
import { buildLink } from "../router.js";
import { html } from "../ui.js";

export function ItemLink({ entry }) {
  const title = getDisplayTitle(entry);
  const href = buildLink("item", { item: entry.item });
  return html`<a class="item-link" dir="auto" title=${title} href=${href}>${title}</a>`;
}
