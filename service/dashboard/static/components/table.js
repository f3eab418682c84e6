// A scrollable table.
import { html } from "../ui.js";

/**
 * `columns` maps each header to a function from a row to its cell. A header that starts with `#` marks a
 * numeric column. `getKey` returns a row's key. On a narrow screen, the cells of `stacked` rows wrap.
 */
export function Table({ rows, columns, getKey, stacked }) {
  const definitions = Object.entries(columns).map(([header, renderCell]) => ({
    header: header.replace("#", ""),
    className: header.startsWith("#") ? "numeric" : "",
    renderCell,
  }));
  const headers = definitions.map(
    ({ header, className }) => html`<th class=${className} scope="col">${header}</th>`,
  );
  const renderCells = (row) =>
    definitions.map(
      ({ header, className, renderCell }) =>
        html`<td class=${className} data-header=${header}>${renderCell(row)}</td>`,
    );
  const body = rows.map((row, index) => html`<tr key=${getKey?.(row) ?? index}>${renderCells(row)}</tr>`);
  return html`<div class="scroll-container" tabindex="0">
    <table class=${stacked && "stacked"}><thead><tr>${headers}</tr></thead><tbody>${body}</tbody></table>
  </div>`;
}
