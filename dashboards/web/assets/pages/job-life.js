// A job's rows as the bars of one timeline.

import { h } from "../dom.js";
import { duration, millis, moment, words } from "../format.js";
import { bound, toneOf, unknown, wait } from "../ui/values.js";

/** @import { Row } from "../api.js" */
/** @import { Bar } from "../ui/gantt.js" */

/** @type {(job: Row, attempts: Row[], calls: Row[]) => Bar[]} */
export function lifeOf(job, attempts, calls) {
  const queued = job.queued_at && millis(job.queued_at);
  /** @type {Bar[]} */
  const bars = queued
    ? [{ label: "Dispatched", start: queued, end: queued, tone: "text", length: moment(queued) }]
    : [];
  for (const attempt of attempts) {
    const own = calls.filter(
      (call) => call.attempt === attempt.attempt && call.started_at && call.duration_ms !== null,
    );
    bars.push(...beforeStart(attempt), run(attempt, own), ...own.map(llmCall));
  }
  const last = attempts.at(-1);
  return [...bars, ...pending(job, last ? millis(last.time) : millis(job.time))];
}

/** @type {(attempt: Row) => Bar[]} */
function beforeStart({ attempt, queued_at, started_at, delay_ms, wait_ms, wait_exact, inferred }) {
  if (!started_at) return [];
  const start = millis(started_at);
  const queued = queued_at && millis(queued_at);
  if (wait_ms === null) {
    const label = attempt > 1 ? "Backoff and wait" : "Delay and wait";
    return queued && queued < start ? [{ label, start: queued, end: start, tone: "plain", estimated: true }] : [];
  }
  const due = start - wait_ms;
  const waiting = {
    label: "Wait",
    start: due,
    end: start,
    tone: "wait",
    length: wait(wait_ms, wait_exact),
    estimated: !wait_exact || inferred,
  };
  const label = attempt > 1 ? "Backoff" : "Delay";
  return delay_ms > 0 ? [{ label, start: due - delay_ms, end: due, tone: "plain" }, waiting] : [waiting];
}

/** @type {(attempt: Row, calls: Row[]) => Bar} One whose start is unknown ran at least since its first call. */
function run({ attempt, started_at, time, exec_ms, outcome, cause, inferred }, calls) {
  const how = [cause ? words(cause) : words(outcome), inferred && "inferred"].filter(Boolean).join(", ");
  return {
    label: [h("b", {}, `Attempt ${attempt}`), h("span", { class: "aside" }, how)],
    start: millis(started_at ?? calls[0]?.started_at ?? time),
    end: millis(time),
    tone: outcome === "succeeded" ? "run" : toneOf(outcome),
    length: exec_ms === null ? unknown() : duration(exec_ms),
    estimated: inferred,
  };
}

/** @type {(call: Row) => Bar} */
const llmCall = ({ model, started_at, time, cause, is_empty }) => ({
  label: [model ?? "LLM call", is_empty && h("span", { class: "aside" }, "Empty reply")],
  start: millis(started_at),
  end: millis(time),
  tone: cause ? "bad" : "series-1",
  depth: 1,
});

/** @type {(job: Row, since: number) => Bar[]} What an unfinished job has done since it was last heard of. */
function pending({ state, due_at }, since) {
  if (state === "unknown") {
    return [
      { label: "Never heard of again", start: since, end: since, tone: "bad", length: unknown(), estimated: true },
    ];
  }
  if (state !== "queued" && state !== "retrying") return [];
  const now = Date.now();
  const due = due_at ? Math.max(since, millis(due_at)) : since;
  const length = bound(
    "≤",
    duration(Math.max(0, now - due)),
    "It may be running: an attempt is reported only when it ends",
  );
  return [
    ...(due > since + 1
      ? [{ label: state === "queued" ? "Delay" : "Backoff", start: since, end: due, tone: "plain" }]
      : []),
    ...(now > due
      ? [{ label: "Waiting, or running", start: due, end: now, tone: "wait", length, estimated: true }]
      : []),
  ];
}
