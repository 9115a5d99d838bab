// One trace: the jobs that it dispatched, and its kept spans.

import { link } from "../address.js";
import { h } from "../dom.js";
import { JOB_COLUMNS } from "../ui/job-tables.js";
import { footnote, heading, nothing, panel } from "../ui/panel.js";
import { table } from "../ui/table.js";
import { SPAN_LIMIT, waterfall } from "../ui/waterfall.js";

const JOB_LIMIT = 200;

/** @type {(id: string) => import("../ui/panel.js").Page} */
export function tracePage(id) {
  const trace_id = id.toLowerCase();
  const jobs = panel({ title: "Jobs" }, async (data) => {
    const rows = await data.named("trace_jobs", { trace_id, limit: JOB_LIMIT + 1 });
    if (!rows.length) return nothing("No job was dispatched in this trace.");
    const note = rows.length > JOB_LIMIT && footnote(`These are its first ${JOB_LIMIT} jobs. SQL has them all.`);
    return [table(JOB_COLUMNS, rows.slice(0, JOB_LIMIT), { id: "jobs", fold: 10 }), note];
  });
  const spans = panel({ title: "Spans" }, async (data) => {
    const rows = await data.named("trace_spans", { trace_id, limit: SPAN_LIMIT + 1 });
    return rows.length ? waterfall(rows) : nothing("No span of this trace is kept.");
  });
  const top = heading("Trace", h("span", { class: "id" }, trace_id), h("a", { href: link("/jobs") }, "Jobs"));
  return { title: "Trace", timeless: true, parts: [top, jobs, spans] };
}
