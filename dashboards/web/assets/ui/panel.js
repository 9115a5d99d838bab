// The parts of a page that load data. Each fails on its own.

import { link } from "../address.js";
import { h, redraw } from "../dom.js";

/** @import { Data, Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {(data: Data) => Promise<Child>} Draw */
/** @typedef {{node: HTMLElement, update: (data: Data) => Promise<void>}} Part */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {(Part | HTMLElement)[]} parts
 * @property {Part[]} [below] Loaded after `parts`, so that over a long range they do not hold the first screen up.
 * @property {boolean} [timeless] It has no time range and no filters.
 * @property {boolean} [still] It is not refreshed.
 */

/**
 * Content without a frame. It takes no room while `draw` gives null.
 * @param {Draw} draw
 * @param {string} [className]
 * @returns {Part}
 */
export function block(draw, className = "") {
  const node = h("div", { class: className, "aria-busy": "true" });
  return {
    node,
    async update(data) {
      const content = await draw(data).catch((error) => failure(error));
      if (data.signal.aborted || isBeingCopied(node)) return;
      node.removeAttribute("aria-busy");
      node.hidden = content === null;
      redraw(node, content);
    },
  };
}

/**
 * A titled card, with links to the SQL that it ran. It is hidden while `draw` gives null.
 * @param {{title: string, hint?: string, size?: "half", controls?: Child, optional?: boolean}} frame
 * @param {Draw} draw
 * @returns {Part}
 */
export function panel({ title, hint, size, controls, optional }, draw) {
  const body = block(draw, "body");
  const sources = h("div", { class: "sources" });
  const heading = h("div", {}, h("h2", {}, title), hint && h("p", {}, hint));
  const attributes = { class: `panel ${size ?? ""}`, "aria-label": title, hidden: optional };
  const node = h("section", attributes, h("header", {}, heading, controls, sources), body.node);
  return {
    node,
    async update(data) {
      const own = data.fork();
      await body.update(own);
      node.hidden = body.node.hidden;
      redraw(sources, sqlLinks(own.queries));
    },
  };
}

/** @param {Query[]} queries */
function sqlLinks(queries) {
  /** @type {(query: Query, label: string) => HTMLElement} */
  const open = ({ name, params }, label) =>
    h(
      "a",
      { href: link("/sql", { name, params: JSON.stringify(params) }), title: `Open ${name} in the console` },
      label,
    );
  if (queries.length < 2) return queries.map((query) => open(query, "SQL"));
  const links = queries.map((query) => open(query, query.name));
  return h("details", {}, h("summary", {}, "SQL"), h("div", { class: "menu" }, links));
}

/** @param {HTMLElement} node */
function isBeingCopied(node) {
  const selection = getSelection();
  return selection?.type === "Range" && node.contains(selection.anchorNode);
}

/** @param {unknown} error */
export const failure = (error) =>
  h("p", { class: "failure", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {...Child} message What a panel says in place of rows. */
export const nothing = (...message) => h("p", { class: "nothing" }, message);

/** @param {...Child} message */
export const footnote = (...message) => h("p", { class: "footnote" }, message);

/** @type {(title: Child, detail?: Child, above?: Child) => HTMLElement} */
export const heading = (title, detail, above) =>
  h(
    "header",
    { class: "heading" },
    above && h("nav", { "aria-label": "Breadcrumb" }, above),
    h("h1", {}, title),
    detail && h("p", {}, detail),
  );

/** @param {{label: string, value: Child, detail?: Child}} figure */
export const tile = ({ label, value, detail }) =>
  h(
    "div",
    { class: "tile", "data-figure": label },
    h("span", {}, label),
    h("strong", {}, value),
    h("small", {}, detail),
  );

/** @type {(choices: [label: string, href: string, chosen: boolean][]) => HTMLElement} */
export const tabs = (choices) =>
  h(
    "div",
    { class: "tabs" },
    choices.map(([label, href, chosen]) => h("a", { href, "aria-current": chosen && "true" }, label)),
  );
