// What each queue kept, and why.

import { link } from "../address.js";
import { total } from "../api.js";
import { h } from "../dom.js";
import { count, percent, words } from "../format.js";
import { block, heading, nothing, panel, tile } from "../ui/panel.js";
import { table } from "../ui/table.js";
import { meter, none, queueName } from "../ui/values.js";

/** @import { Row } from "../api.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Record<string, string>} Each follows "Kept because". */
export const KEEP_REASONS = {
  timed_out: "an attempt timed out",
  failed: "an attempt failed",
  lost: "an attempt was lost",
  empty: "an LLM reply was empty",
  over_promise: "it waited longer than its queue's promise",
  slow: "it ran longer than keep_slower_than",
  costly: "it cost more than keep_dearer_than",
  attribute: "a span had one of keep_attributes",
  rare: "its class is rare",
  sampled: "it fell in its queue's sample",
};

/** @returns {import("../ui/panel.js").Page} */
export function samplingPage() {
  const tiles = block(async (data) => {
    const all = summary(await data.rows("sampling"));
    /** @type {(label: string, jobs: number, detail: string) => HTMLElement} */
    const part = (label, jobs, detail) =>
      tile({ label, value: count(jobs), detail: `${percent(jobs / all.jobs)} ${detail}` });
    if (!all.jobs) return null;
    return [
      tile({ label: "Jobs", value: count(all.jobs), detail: "all are in the figures" }),
      part("Kept by a rule", all.kept - all.sampled, "of jobs"),
      part("Kept as a sample", all.sampled, "of jobs"),
      part("Dropped", all.dropped, "of jobs"),
      part("Undecided", all.undecided, "have yet to finish"),
    ];
  }, "tiles");
  const queues = panel(
    { title: "Jobs whose spans were kept", hint: "Each job counts under the first reason that fits" },
    async (data) => {
      const rows = await data.rows("sampling");
      const reasons = Object.keys(KEEP_REASONS).filter((reason) => rows.some((row) => row.kept === reason));
      const byQueue = [...Map.groupBy(rows, (row) => row.queue)].map(([queue, own]) =>
        Object.assign(summary(own), { queue }),
      );
      const ranked = byQueue.toSorted((a, b) => b.jobs - a.jobs);
      return rows.length
        ? table(columns(reasons), ranked, { id: "sort", fold: 25 })
        : nothing("No job was dispatched in this range.");
    },
  );
  const about = "Sampling thins only the spans. Every job, attempt and LLM call is counted, at any rate.";
  return { title: "Sampling", parts: [heading("Sampling", about), tiles, queues] };
}

/** @type {(rows: Row[]) => Row} */
function summary(rows) {
  /** @param {string | null} reason */
  const having = (reason) => rows.filter((row) => row.kept === reason);
  const counts = Object.fromEntries(Object.keys(KEEP_REASONS).map((reason) => [reason, total(having(reason), "jobs")]));
  const [jobs, unkept, undecided] = [
    total(rows, "jobs"),
    total(having(null), "jobs"),
    total(having(null), "unfinished"),
  ];
  const weight = total(having("sampled"), "weight");
  const rate = weight ? total(having("sampled"), "jobs") / weight : null;
  return {
    ...counts,
    jobs,
    kept: jobs - unkept,
    share: (jobs - unkept) / jobs,
    undecided,
    dropped: unkept - undecided,
    rate,
  };
}

/** @type {(reasons: string[]) => Column[]} */
function columns(reasons) {
  /** @type {(reason: string) => Column} */
  const keptFor = (reason) => ({
    group: "Why",
    label: words(reason),
    hint: `Kept because ${KEEP_REASONS[reason]}`,
    kind: "number",
    sort: reason,
    cell: (row) =>
      row[reason]
        ? h("a", { href: link("/jobs", { queue: row.queue, kept: reason }) }, count(row[reason]))
        : h("span", { class: "faint" }, "0"),
  });
  return [
    { label: "Queue", kind: "name", sort: "queue", cell: (row) => queueName(row.queue) },
    { label: "Kept", sort: "share", cell: (row) => meter(row.share, "run") },
    { label: "Jobs", kind: "number", sort: "jobs", cell: (row) => count(row.jobs) },
    {
      label: "Rate",
      kind: "number",
      sort: "rate",
      hint: "The rate at which ordinary jobs were sampled",
      cell: (row) => (row.rate === null ? none() : percent(row.rate)),
    },
    ...reasons.map(keptFor),
    { label: "Dropped", kind: "number", sort: "dropped", cell: (row) => count(row.dropped) },
    { label: "Undecided", kind: "number", sort: "undecided", cell: (row) => count(row.undecided) },
  ];
}
