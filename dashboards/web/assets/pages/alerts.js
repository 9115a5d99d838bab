// Alerts: what fires, the rules, the history, deliveries and silences.

import { go, here, link, param } from "../address.js";
import { request } from "../api.js";
import { fields, h, options, redraw } from "../dom.js";
import { count, duration, millis, words } from "../format.js";
import { alertNotice, folded, isInScope } from "../ui/notices.js";
import { failure, footnote, heading, nothing, panel } from "../ui/panel.js";
import { table } from "../ui/table.js";
import { none, pill, queueName, status, time } from "../ui/values.js";

/** @import { Row } from "../api.js" */
/** @import { Column } from "../ui/table.js" */

const HISTORY_LIMIT = 500;

/** @returns {import("../ui/panel.js").Page} */
export function alertsPage() {
  const sections = [active(), history(), rules(), deliveries()];
  // Someone who came to silence an alert finds the form first.
  const parts = param("silence") ? [silences(), ...sections] : [...sections, silences()];
  return { title: "Alerts", parts: [heading("Alerts"), ...parts] };
}

const active = () =>
  panel({ title: "Active now" }, async (data) => {
    /** @type {Row[]} */
    const all = await data.json("/api/alerts");
    const alerts = all.filter((alert) => isInScope(alert));
    return alerts.length ? folded(alerts.map(alertNotice), 10, "alert") : nothing("Nothing is firing.");
  });

const history = () =>
  panel({ title: "History", hint: "Firings and resolutions in this range" }, async (data) => {
    /** @type {Row[]} */
    const all = await data.json(`/api/alerts/history?limit=${HISTORY_LIMIT}`);
    /** @param {Row} alert */
    const at = (alert) => alert.ended_at ?? alert.started_at;
    const rows = all.filter(
      (alert) => isInScope(alert) && millis(at(alert)) >= data.span.from && millis(at(alert)) <= data.span.to,
    );
    /** @param {Row} alert */
    const lasted = ({ started_at, ended_at }) => (ended_at ? duration(millis(ended_at) - millis(started_at)) : none());
    /** @type {Column[]} */
    const columns = [
      { label: "Event", cell: (alert) => [status(alert.state), alert.silenced && pill("plain", "Silenced")] },
      { label: "Rule", kind: "name", cell: (alert) => h("a", { href: alert.link }, alert.rule) },
      { label: "Queue", kind: "name", cell: ({ labels }) => (labels.queue ? queueName(labels.queue) : none()) },
      { label: "Summary", kind: "text", cell: (alert) => alert.report.summary },
      { label: "Lasted", kind: "number", cell: lasted },
      { label: "When", kind: "number", cell: (alert) => time(at(alert)) },
    ];
    const note =
      all.length === HISTORY_LIMIT &&
      footnote(`Only the newest ${HISTORY_LIMIT} were searched. The table alerts has them all.`);
    return [
      rows.length
        ? table(columns, rows, { id: "history", fold: 8 })
        : nothing("No alert fired or resolved in this range."),
      note,
    ];
  });

const rules = () =>
  panel({ title: "Rules", hint: "Set in queuelens.toml, under [alerts.rules] and for each queue" }, async (data) => {
    /** @param {Row} rule */
    function sql({ sql: text, window }) {
      const params = JSON.stringify({
        from: data.scope.from,
        to: data.scope.to,
        window: (data.span.to - data.span.from) / 1000,
      });
      return text
        ? h(
            "a",
            { href: link("/sql", { sql: text, params }), title: `Over this page's range, in place of ${window}` },
            "SQL",
          )
        : null;
    }
    /** @type {Column[]} */
    const columns = [
      { label: "Rule", kind: "name", cell: (rule) => h("b", {}, rule.name) },
      {
        label: "State",
        cell: (rule) => [
          status(rule.state),
          rule.firing > 1 && h("span", { class: "aside" }, `×${count(rule.firing)}`),
        ],
      },
      {
        label: "Watches",
        kind: "text",
        cell: (rule) => [
          rule.description,
          rule.tuned_queues.length > 0 && h("small", {}, `Tuned for ${rule.tuned_queues.join(", ")}`),
          rule.error && h("small", { class: "trouble whole" }, rule.error),
        ],
      },
      { label: "Severity", cell: (rule) => words(rule.severity) },
      { label: "Threshold", kind: "number", cell: (rule) => rule.threshold ?? none() },
      { label: "Window", kind: "number", cell: (rule) => rule.window },
      { label: "Query", kind: "number", cell: sql },
    ];
    return table(columns, await data.json("/api/alerts/rules"));
  });

function deliveries() {
  const result = h("div", { role: "status" });
  const test = h("button", { type: "button", hidden: true, onclick: sendTest }, "Send a test");
  async function sendTest() {
    /** @param {Row} sent */
    const outcome = ({ webhook, error }) =>
      error ? failure(`${webhook}: ${error}`) : footnote(`${webhook} accepted the test.`);
    const sending = request("/api/alerts/test", { body: {} }).then(async (response) =>
      (await response.json()).map(outcome),
    );
    redraw(result, await sending.catch(failure));
  }
  return panel({ title: "Deliveries", controls: test }, async (data) => {
    /** @type {{webhooks: Row[], deliveries: Row[]}} */
    const { webhooks, deliveries: rows } = await data.json("/api/alerts/deliveries");
    test.hidden = !webhooks.length;
    if (!webhooks.length)
      return nothing("Alerts go nowhere yet. Add a [[webhooks]] section with a url to queuelens.toml.");
    const receivers = webhooks.map(({ name, format, waiting, problem }) =>
      h(
        "div",
        { class: "notice" },
        problem ? pill("bad", "Failing") : pill("good", "OK"),
        h("p", {}, h("b", {}, name), " ", problem ?? format),
        h("small", {}, `${count(waiting)} waiting`),
      ),
    );
    /** @type {Column[]} */
    const columns = [
      { label: "State", cell: (row) => status(row.state) },
      { label: "Webhook", kind: "name", cell: (row) => row.webhook },
      {
        label: "Message",
        kind: "text",
        cell: (row) => [row.title, row.error && h("small", { class: "whole" }, row.error)],
      },
      { label: "Tries", kind: "number", cell: (row) => count(row.tries) },
      { label: "Next try", kind: "number", cell: (row) => time(row.next_try_at) },
      { label: "Created", kind: "number", cell: (row) => time(row.created_at) },
    ];
    return [receivers, result, rows.length > 0 && table(columns, rows, { id: "deliveries", fold: 8 })];
  });
}

function silences() {
  const problem = h("div");
  /** @param {Promise<unknown>} change */
  const submit = (change) =>
    change.then(
      () => go(here({ silence: null, queue: null })),
      (error) => redraw(problem, failure(error)),
    );
  /** @type {[string, string][]} */
  const lengths = ["30m", "2h", "8h", "1d", "7d"].map((length) => [length, `For ${length}`]);
  const form = h(
    "form",
    { class: "filters" },
    h("input", {
      name: "alertname",
      placeholder: "Rule, or * for all",
      "aria-label": "Rule",
      required: true,
      value: param("silence"),
    }),
    h("input", { name: "queue", placeholder: "Queue (any)", "aria-label": "Queue", value: param("queue") }),
    h("input", { name: "comment", placeholder: "Why", "aria-label": "Comment" }),
    h("select", { name: "length", "aria-label": "Duration" }, options(lengths, "2h")),
    h("button", { class: "primary" }, "Silence"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { alertname, queue, comment, length } = fields(form);
    const body = { matchers: { alertname, queue: queue ?? undefined }, duration: length, comment: comment ?? "" };
    void submit(request("/api/alerts/silences", { body }));
  });
  /** @param {Row} silence */
  const end = ({ id }) => submit(request(`/api/alerts/silences/${encodeURIComponent(id)}`, { method: "DELETE" }));
  /** @type {Column[]} */
  const columns = [
    {
      label: "Matches",
      cell: (row) => Object.entries(row.matchers).map(([label, glob]) => pill("plain", `${label} = ${glob}`)),
    },
    { label: "Why", kind: "text", cell: (row) => row.comment },
    { label: "Until", kind: "number", cell: (row) => time(row.expires_at) },
    { label: "Action", kind: "number", cell: (row) => h("button", { type: "button", onclick: () => end(row) }, "End") },
  ];
  const part = panel(
    { title: "Silences", hint: "A silenced alert still shows here, but nobody is told" },
    async (data) => {
      const rows = await data.json("/api/alerts/silences");
      return rows.length ? table(columns, rows) : [];
    },
  );
  // Outside the body, so that a refresh leaves what is being typed alone.
  part.node.append(form, problem);
  return part;
}
