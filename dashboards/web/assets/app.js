// Shows the page that the address names, and keeps it fresh.

import { currentSpan, go, param } from "./address.js";
import { Data, request } from "./api.js";
import { byId } from "./dom.js";
import { HOUR, MINUTE, SECOND } from "./format.js";
import { alertsPage } from "./pages/alerts.js";
import { connectPage } from "./pages/connect.js";
import { consolePage } from "./pages/console.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { llmPage } from "./pages/llm.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { samplingPage } from "./pages/sampling.js";
import { signInPage } from "./pages/sign-in.js";
import { tracePage } from "./pages/trace.js";
import { loadScopes, offerSignOut, showToolbar, wireToolbar } from "./toolbar.js";
import { failure } from "./ui/panel.js";

/** @import { Page } from "./ui/panel.js" */

/** @type {[RegExp, (subject: string) => Page][]} The server answers the same paths, in src/dashboard/assets.rs. */
const ROUTES = [
  [/^\/$/, overviewPage],
  [/^\/queues\/(.+)$/, queuePage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/([^/]+)$/, jobPage],
  [/^\/traces\/([^/]+)$/, tracePage],
  [/^\/llm$/, llmPage],
  [/^\/alerts$/, alertsPage],
  [/^\/sampling$/, samplingPage],
  [/^\/sql$/, consolePage],
  [/^\/connect$/, connectPage],
];

const main = byId("page", HTMLElement);
let visit = new AbortController();
let shownPath = location.pathname;

/** @param {string} path */
const routeOf = (path) => ROUTES.find(([pattern]) => pattern.test(path));

/** @returns {Page} */
function currentPage() {
  try {
    currentSpan();
    const route = routeOf(location.pathname);
    if (!route) throw new Error("There is no such page.");
    return route[1](decodeURIComponent(route[0].exec(location.pathname)?.[1] ?? ""));
  } catch (error) {
    return { title: "Bad address", parts: [failure(error)], still: true };
  }
}

/** @param {Page} page */
async function show(page) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const isSamePage = shownPath === location.pathname;
  shownPath = location.pathname;
  document.title = `${page.title} · queuelens`;
  showToolbar(page);
  const hadFocus = main.contains(document.activeElement);
  const focusedName = document.activeElement?.getAttribute("name") ?? "";
  // The page keeps its height while it loads, so that a change of filter does not scroll it.
  main.style.minHeight = isSamePage ? `${main.offsetHeight}px` : "";
  const parts = [...page.parts, ...(page.below ?? [])];
  main.replaceChildren(...parts.map((part) => (part instanceof HTMLElement ? part : part.node)));
  if (!isSamePage) scrollTo(0, 0);
  const twin = main.querySelector(`[name="${CSS.escape(focusedName)}"]`);
  if (hadFocus || !isSamePage) (isSamePage && twin instanceof HTMLElement ? twin : main).focus({ preventScroll: true });
  await keepFresh(page, signal);
}

/** @type {(page: Page, signal: AbortSignal) => Promise<void>} */
async function keepFresh(page, signal) {
  const parts = page.parts.flatMap((part) => (part instanceof HTMLElement ? [] : [part]));
  if (signal.aborted || !parts.length) return;
  const started = performance.now();
  const data = new Data(currentSpan(), signal);
  await Promise.all(parts.map((part) => part.update(data)));
  await Promise.all(page.below?.map((part) => part.update(data)) ?? []);
  if (signal.aborted) return;
  main.style.minHeight = "";
  const took = performance.now() - started;
  // Without them the filters only have fewer choices, and the panels already show what is wrong.
  if (!page.timeless) loadScopes(data).catch(() => {});
  if (page.still || param("live") === "off") return;

  const { from, to } = data.span;
  const isMoving = page.timeless || (to - from <= 3 * HOUR && to > Date.now() - 10 * MINUTE);
  // However slow the queries, an open tab keeps the server busy for at most a fifth of the time.
  const pause = Math.max(isMoving ? 5 * SECOND : MINUTE, 4 * took);
  // A hidden tab gets no animation frames, so it asks for nothing until it is looked at again.
  setTimeout(() => requestAnimationFrame(() => keepFresh(page, signal)), pause);
}

/** @param {MouseEvent} event */
function followLink(event) {
  const anchor = event.target instanceof Element ? event.target.closest("a") : null;
  if (!anchor || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  if (anchor.origin !== location.origin || !routeOf(anchor.pathname)) return;
  event.preventDefault();
  go(anchor.href);
}

const showCurrent = () => show(currentPage());
addEventListener("popstate", showCurrent);
byId("skip", HTMLButtonElement).addEventListener("click", () => main.focus());
addEventListener("signedout", () => show(signInPage()));
addEventListener("click", followLink);
wireToolbar(showCurrent);
void showCurrent();
request("/api/session").then(
  async (response) => offerSignOut((await response.json()).signed_in),
  () => offerSignOut(false),
);
