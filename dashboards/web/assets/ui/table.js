// Tables whose order and length are kept in the address.

import { param, remember } from "../address.js";
import { h, redraw } from "../dom.js";
import { count } from "../format.js";

/** @import { Row } from "../api.js" */
/** @import { Child } from "../dom.js" */

/**
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: Row) => Child} cell
 * @property {"number" | "name" | "text"} [kind] A name is cut to fit, and text wraps.
 * @property {string} [sort] The field that orders the rows by this column.
 * @property {string} [group] A heading over neighbouring columns.
 * @property {string} [hint]
 */

/**
 * @param {Column[]} columns
 * @param {Row[]} rows
 * @param {{id?: string, fold?: number}} [options] `id` names the table's parameters.
 */
export function table(columns, rows, { id = "rows", fold = Infinity } = {}) {
  const node = h("div");

  /** @param {import("../address.js").Changes} changes */
  function choose(changes) {
    remember(changes);
    draw();
  }

  /** @param {Column} column */
  function header({ label, kind, sort, hint, group }) {
    const order = param(id);
    const [ascending, descending] = [sort, `-${sort}`];
    const [first, then] = kind === "number" ? [descending, ascending] : [ascending, descending];
    const direction = order === ascending ? "ascending" : order === descending && "descending";
    const onclick = () => choose({ [id]: order === first ? then : first });
    const attributes = { scope: "col", class: kind, title: hint, "aria-sort": direction, "data-group": group };
    return h("th", attributes, sort ? h("button", { type: "button", onclick }, label) : label);
  }

  /** @param {Row} row */
  function line(row) {
    const cells = columns.map(({ label, kind, cell, group }) =>
      h("td", { class: kind, "data-column": group ? `${group} ${label}` : label, "data-group": group }, cell(row)),
    );
    return h("tr", {}, cells);
  }

  function draw() {
    const isWhole = param(`${id}.all`) !== null;
    const shown = sorted(rows, param(id)).slice(0, isWhole ? Infinity : fold);
    const head = h("thead", {}, groups(columns), h("tr", {}, columns.map(header)));
    const onclick = () => choose({ [`${id}.all`]: isWhole ? null : "true" });
    redraw(node, [
      h("div", { class: "scroll" }, h("table", {}, head, h("tbody", {}, shown.map(line)))),
      rows.length > fold &&
        h(
          "button",
          { type: "button", class: "more", onclick },
          isWhole ? "Show fewer" : `Show ${count(rows.length - fold)} more`,
        ),
    ]);
  }

  draw();
  return node;
}

/** @param {Column[]} columns */
function groups(columns) {
  if (!columns.some((column) => column.group)) return null;
  const cells = columns.map(({ group }, at) => {
    if (!group) return h("td");
    const colspan = columns.filter((column) => column.group === group).length;
    return (
      columns[at - 1]?.group !== group &&
      h("th", { colspan, scope: "colgroup", "data-group": group }, h("span", {}, group))
    );
  });
  return h("tr", { class: "groups" }, cells);
}

/** @type {(rows: Row[], order: string | null) => Row[]} Unknown values come last in either direction. */
function sorted(rows, order) {
  if (!order) return rows;
  const [field, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return rows.toSorted((one, other) => {
    const [a, b] = [one[field] ?? null, other[field] ?? null];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - b : compare(a, b));
  });
}
