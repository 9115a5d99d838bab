// The controls around every page: navigation, search, scope, time range and theme.

import { DEFAULT_RANGE, RANGES, between, currentSpan, go, here, link, param } from "./address.js";
import { request } from "./api.js";
import { byId, fields, options } from "./dom.js";
import { MINUTE, period, rfc3339 } from "./format.js";

/** @import { Data, Row } from "./api.js" */

const range = byId("range", HTMLSelectElement);
const live = byId("live", HTMLButtonElement);
const search = byId("search", HTMLFormElement);
const theme = byId("theme", HTMLSelectElement);
const dialog = byId("custom-range", HTMLDialogElement);
const start = byId("range-start", HTMLInputElement);
const end = byId("range-end", HTMLInputElement);
const signOut = byId("sign-out", HTMLButtonElement);
const FILTERS = ["application", "environment"];

/** @type {Row[]} */
let scopes = [];

/** @param {import("./ui/panel.js").Page} page */
export function showToolbar(page) {
  const section = location.pathname.replace(/^\/queues\/.*/, "/").replace(/^\/(jobs|traces)\/.*/, "/jobs");
  for (const anchor of document.querySelectorAll("a[data-section]")) {
    const path = anchor.getAttribute("data-section") ?? "/";
    anchor.setAttribute("href", link(path));
    anchor.ariaCurrent = path === section ? "page" : null;
  }
  byId("scope", HTMLElement).hidden = Boolean(page.timeless);
  live.hidden = Boolean(page.still);
  live.ariaPressed = String(param("live") !== "off");
  showFilters();

  /** @type {[string, string][]} */
  const choices = [...RANGES].map(([value, [label]]) => [value, label]);
  const isFixed = param("from") !== null || param("to") !== null;
  if (isFixed) choices.unshift(["fixed", fixedRange()]);
  choices.push(["custom", "Custom…"]);
  range.replaceChildren(...options(choices, isFixed ? "fixed" : (param("range") ?? DEFAULT_RANGE)));
}

function fixedRange() {
  try {
    const { from, to } = currentSpan();
    return period(from, to);
  } catch {
    return "Invalid range";
  }
}

function showFilters() {
  for (const name of FILTERS) {
    const values = [...new Set(scopes.map((scope) => scope[name]).filter(Boolean))].toSorted();
    /** @type {[string, string][]} */
    const choices = values.map((value) => [value, value]);
    byId(name, HTMLSelectElement).replaceChildren(...options([["", `All ${name}s`], ...choices], param(name)));
  }
}

let scopesLoadedFor = "";

/** @param {Data} data Looks for the applications and environments in its range, at most once a minute. */
export async function loadScopes(data) {
  const { from, to } = data.scope;
  const asked = [param("range"), param("from"), param("to"), Math.floor(Date.now() / MINUTE)].join();
  if (asked === scopesLoadedFor && scopes.length) return;
  const found = await data.named("scopes", { from, to });
  const isNew = JSON.stringify(found) !== JSON.stringify(scopes);
  [scopes, scopesLoadedFor] = [found, asked];
  if (isNew) showFilters();
}

/** @param {boolean} isSignedIn */
export function offerSignOut(isSignedIn) {
  signOut.hidden = !isSignedIn;
}

function askForRange() {
  const { from, to } = currentSpan();
  /** @param {number} ms */
  const local = (ms) => rfc3339(ms - new Date(ms).getTimezoneOffset() * MINUTE).slice(0, 19);
  [start.value, end.value, dialog.returnValue] = [local(from), local(to), ""];
  end.setCustomValidity("");
  dialog.showModal();
}

function applyTheme() {
  theme.value = localStorage.getItem("theme") ?? "";
  document.documentElement.style.colorScheme = theme.value;
}

/** @param {() => void} repaint Charts take their colours when they are drawn. */
export function wireToolbar(repaint) {
  applyTheme();
  theme.addEventListener("change", () => {
    localStorage.setItem("theme", theme.value);
    applyTheme();
    repaint();
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);

  range.addEventListener("change", () => {
    if (range.value === "custom") askForRange();
    else go(here({ range: range.value, from: null, to: null, offset: null }));
  });
  dialog.addEventListener("input", () =>
    end.setCustomValidity(end.value > start.value ? "" : "The range must end after it starts."),
  );
  dialog.addEventListener("close", () =>
    go(here(dialog.returnValue === "apply" ? between(Date.parse(start.value), Date.parse(end.value)) : {})),
  );
  for (const name of FILTERS) {
    const select = byId(name, HTMLSelectElement);
    select.addEventListener("change", () => go(here({ [name]: select.value, offset: null })));
  }
  live.addEventListener("click", () => go(here({ live: param("live") === "off" ? null : "off" })));
  search.addEventListener("submit", (event) => {
    event.preventDefault();
    go(link("/jobs", fields(search)));
    search.reset();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
    event.preventDefault();
    search.querySelector("input")?.focus();
  });
  signOut.addEventListener("click", async () => {
    await request("/api/logout", { method: "POST" });
    location.reload();
  });
}
