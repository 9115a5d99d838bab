// Search among jobs and attempts.

import { go, here, link, param } from "../address.js";
import { fields, h, options } from "../dom.js";
import { count, words } from "../format.js";
import { ATTEMPT_COLUMNS, JOB_COLUMNS } from "../ui/job-tables.js";
import { heading, nothing, panel, tabs } from "../ui/panel.js";
import { table } from "../ui/table.js";

/** @import { Data, Row } from "../api.js" */

const PAGE_SIZE = 50;
const STATES = ["outstanding", "queued", "retrying", "succeeded", "failed", "unknown"];
const OUTCOMES = ["succeeded", "failure", "failed", "lost", "released"];
const CAUSES = [
  "timeout",
  "job_timeout",
  "call_timeout",
  "rate_limit",
  "empty_response",
  "malformed_response",
  "max_attempts",
  "exception",
  "unknown",
];

/** @type {Record<string, string>} */
const LABELS = {
  outstanding: "Queued or retrying",
  failure: "Failed or lost",
  timeout: "Either timeout",
  newest: "Newest first",
  oldest: "Oldest first",
  wait: "Longest wait",
  exec: "Longest run",
  cost: "Highest cost",
};

/** The filters that only one of the two lists has. */
const OWN_FILTERS = { jobs: ["state", "kept"], attempts: ["outcome", "empty", "model", "error"] };

/** A job that failed once and then succeeded has no cause of its own, so a cause is looked for among attempts. */
function listToShow() {
  const asked = param("show");
  if (asked === "jobs" || asked === "attempts") return asked;
  return !OWN_FILTERS.jobs.some(param) && ["cause", ...OWN_FILTERS.attempts].some(param) ? "attempts" : "jobs";
}

/** @returns {import("../ui/panel.js").Page} */
export function jobsPage() {
  const list = listToShow();
  const cleared = Object.fromEntries([...OWN_FILTERS[list], "offset"].map((name) => [name, null]));
  const lists = tabs(
    ["jobs", "attempts"].map((show) => [words(show), here(show === list ? {} : { ...cleared, show }), show === list]),
  );
  const byId = panel({ title: "Found by id", hint: "At any time", optional: true }, async (data) => {
    const found = await findById(data);
    return found.length ? table(JOB_COLUMNS, found, { id: "found", fold: 10 }) : null;
  });
  const results = panel(
    { title: list === "jobs" ? "Jobs dispatched" : "Attempts that ended", controls: lists },
    (data) => search(data, list),
  );
  return { title: "Jobs", parts: [heading("Jobs"), filters(list), byId, results] };
}

/** @type {(data: Data) => Promise<Row[]>} */
async function findById(data) {
  const id = param("q");
  if (!id) return [];
  const hex = id.toLowerCase();
  const found = await Promise.all([
    data.named("jobs_by_id", { id, ...data.filters }),
    /^[0-9a-f]{32}$/.test(hex) ? data.named("trace_jobs", { trace_id: hex }) : [],
    /^[0-9a-f]{16,32}$/.test(hex) ? data.named("job", { job_key: hex }) : [],
  ]);
  return found.flat();
}

/** @type {(data: Data, list: "jobs" | "attempts") => Promise<import("../dom.js").Child>} */
async function search(data, list) {
  if ((await findById(data.fork())).length) return null;
  const offset = Math.max(0, Math.trunc(Number(param("offset"))) || 0);
  const chosen = ["queue", "class", "cause", "order", ...OWN_FILTERS[list]].filter(param);
  const params = Object.fromEntries(
    chosen.map((name) => [name, name === "empty" ? param(name) === "true" : param(name)]),
  );
  const rows = await data.rows(list, { ...params, name: param("q") ?? param("name"), limit: PAGE_SIZE + 1, offset });
  const shown = rows.slice(0, PAGE_SIZE);
  const pager = h(
    "nav",
    { class: "pager", "aria-label": "More results" },
    h("span", {}, shown.length > 0 && `${count(offset + 1)} to ${count(offset + shown.length)}`),
    offset > 0 &&
      h("a", { class: "button", href: here({ offset: Math.max(0, offset - PAGE_SIZE) || null }) }, "Previous"),
    rows.length > PAGE_SIZE && h("a", { class: "button", href: here({ offset: offset + PAGE_SIZE }) }, "Next"),
  );
  if (rows.length) return [table(list === "jobs" ? JOB_COLUMNS : ATTEMPT_COLUMNS, shown), pager];
  const id = param("q") ?? "";
  const trace = /^[0-9a-f]{32}$/i.test(id) && [
    " ",
    h("a", { href: link(`/traces/${id}`) }, "Look for this trace's spans"),
  ];
  return [nothing(`No ${list} match in this range.`, trace), offset > 0 && pager];
}

/** @param {"jobs" | "attempts"} list */
function filters(list) {
  /** @type {(name: string, any: string | null, values: string[]) => HTMLElement} */
  function select(name, any, values) {
    /** @type {[string, string][]} */
    const choices = values.map((value) => [value, LABELS[value] ?? words(value)]);
    return h(
      "select",
      { name, "aria-label": words(name) },
      options(any ? [["", any], ...choices] : choices, param(name)),
    );
  }
  /** @type {(name: string, label: string, value: string | null) => HTMLElement} */
  const input = (name, label, value) =>
    h("input", { name, type: "search", placeholder: label, "aria-label": label, value });
  /** @param {string} name A filter that other pages set, which can only be taken off here. */
  const chip = (name) =>
    h(
      "a",
      { class: "chip", href: here({ [name]: null, show: list, offset: null }), title: "Remove this filter" },
      h("span", {}, name === "empty" ? "Empty reply" : `${words(name)}: ${param(name)}`),
    );
  const form = h(
    "form",
    { class: "filters" },
    input("q", "Job id, trace id or class", param("q") ?? param("name")),
    input("queue", "Queue", param("queue")),
    list === "jobs" ? select("state", "Any state", STATES) : select("outcome", "Any outcome", OUTCOMES),
    select("cause", "Any cause", CAUSES),
    select("order", null, ["newest", "oldest", "wait", "exec", "cost"]),
    h("button", { class: "primary" }, "Search"),
    ["class", ...OWN_FILTERS[list].slice(1)].filter(param).map(chip),
  );
  form.addEventListener("change", (event) => event.target instanceof HTMLSelectElement && form.requestSubmit());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(here({ ...fields(form), show: list, name: null, offset: null }));
  });
  return form;
}
