// Builds elements. Strings only ever become text nodes or attribute values, so span text cannot become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An attribute named `on…` is a listener, and one named `--…` a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === null || child === undefined || child === false) return [];
  return [child instanceof Node ? child : String(child)];
}

/**
 * Replaces the content, and keeps the reader's place: the focus, what is unfolded, and how far it is scrolled.
 * @param {HTMLElement} container
 * @param {Child} content
 */
export function redraw(container, content) {
  const fresh = nodes(content);
  if (fresh.length === container.childNodes.length && fresh.every((node, at) => node === container.childNodes[at]))
    return;
  const controls = () => [...container.querySelectorAll("a, button, input, select, summary")];
  const folds = () => [...container.querySelectorAll("details")];
  const scrollers = () => [...container.querySelectorAll(".scroll")];
  const focused = controls().findIndex((control) => control === document.activeElement);
  const unfolded = folds().map((fold) => fold.open);
  const offsets = scrollers().map((scroller) => scroller.scrollLeft);
  container.replaceChildren(...fresh);
  for (const [at, fold] of folds().entries()) fold.open = unfolded[at] ?? fold.open;
  for (const [at, scroller] of scrollers().entries()) scroller.scrollLeft = offsets[at] ?? 0;
  const control = controls()[focused];
  if (control instanceof HTMLElement) control.focus({ preventScroll: true });
}

/**
 * An element of index.html.
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @param {[value: string, label: string][]} choices
 * @param {string | null} chosen Added to the choices if it is not among them.
 */
export function options(choices, chosen) {
  const isListed = !chosen || choices.some(([value]) => value === chosen);
  const all = isListed ? choices : [...choices, [chosen, chosen]];
  return all.map(([value, label]) => h("option", { value, selected: value === (chosen ?? "") }, label));
}

/** @param {HTMLFormElement} form The fields' values, with null for those left empty. */
export function fields(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim() || null]));
}
