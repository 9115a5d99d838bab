// How to send spans here, and whether any have come.

import { here, link, param } from "../address.js";
import { h } from "../dom.js";
import { millis, moment } from "../format.js";
import { block, heading, tabs } from "../ui/panel.js";
import { pill, snippet } from "../ui/values.js";

/** @import { Data, Row } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {[instruction: Child, lines?: string]} Step */

/** @param {string} name */
const download = (name) => h("a", { href: `/assets/integrations/${name}`, download: name }, name);

/** @param {string[]} settings */
const exported = (settings) => ["OTEL_SERVICE_NAME=my-app", ...settings].map((line) => `export ${line}`).join("\n");

/** @type {Record<string, (settings: string[], grpc: string) => Step[]>} */
const GUIDES = {
  Laravel: (settings) => [
    ["Install the package.", "composer require keepsuit/laravel-opentelemetry"],
    [
      "Add to .env, on the web servers and the workers.",
      [
        "OTEL_SERVICE_NAME=my-app",
        ...settings.map((line) => line.replace("%20", " ")),
        "OTEL_WORKER_MODE_FLUSH_AFTER_EACH_ITERATION=true",
        "OTEL_METRICS_EXPORTER=null",
      ].join("\n"),
    ],
    [
      [
        "To see timeouts and retries too, copy ",
        download("QueueTelemetryServiceProvider.php"),
        " to app/Providers and add it to bootstrap/providers.php.",
      ],
      "App\\Providers\\QueueTelemetryServiceProvider::class,",
    ],
    ["Restart the workers, and dispatch a job.", "php artisan horizon:terminate  # or queue:restart"],
  ],
  Celery: (settings) => [
    [
      "Install the instrumentation.",
      "pip install opentelemetry-instrumentation-celery opentelemetry-sdk opentelemetry-exporter-otlp-proto-http",
    ],
    [
      ["Copy ", download("tracing.py"), " into your project, and import it where the Celery app is made."],
      "import tracing",
    ],
    ["Set, for the callers and the workers.", exported(settings)],
    ["Restart the workers, and run a task."],
  ],
  BullMQ: (settings) => [
    [
      "Install the instrumentation.",
      "npm install bullmq-otel @opentelemetry/api@1.9 @opentelemetry/sdk-trace-node@2 \\\n  @opentelemetry/resources@2 @opentelemetry/exporter-trace-otlp-proto@0.223",
    ],
    [
      ["Copy ", download("telemetry.js"), " into your project, and pass it to every queue and worker."],
      'import { reportDelays, telemetry } from "./telemetry.js";\n\nconst queue = new Queue("ai", { connection, telemetry });\nreportDelays(new Worker("ai", handle, { connection, telemetry }));',
    ],
    ["Set, for the producers and the workers.", exported(settings)],
    ["Restart the workers, and add a job."],
  ],
  Other: (settings, grpc) => [
    ["Trace the dispatch as a PRODUCER span and the run as a CONSUMER span, with the same messaging.message.id."],
    ["Point the SDK or a Collector here.", exported(settings)],
    ["Or send by gRPC.", `export OTEL_EXPORTER_OTLP_PROTOCOL=grpc\nexport OTEL_EXPORTER_OTLP_ENDPOINT=${grpc}`],
  ],
};

/** @param {Row} arrivals */
function arrivalNotice({ last_job, has_spans }) {
  /** @type {(tone: string, state: string, ...text: Child[]) => HTMLElement} */
  const notice = (tone, state, ...text) =>
    h("div", { class: "notice", "data-tone": tone, role: "status" }, pill(tone, state), h("p", {}, text));
  if (last_job)
    return notice(
      "good",
      "Connected",
      `The newest job is from ${moment(millis(last_job))}. `,
      h("a", { href: link("/") }, "See the queues"),
    );
  if (has_spans) return notice("warn", "Spans arrive", "None of them is a job's yet. Dispatch one.");
  return notice("run", "Listening", "No span has arrived yet. This page will notice the first.");
}

/** @param {Data} data */
export async function connectGuide(data) {
  const [[arrivals = {}], session] = await Promise.all([data.named("arrivals"), data.json("/api/session")]);
  /** @param {number} port */
  const endpoint = (port) => `${session.tls ? "https" : "http"}://${location.hostname}:${port}`;
  const settings = [`OTEL_EXPORTER_OTLP_ENDPOINT=${endpoint(session.otlp_http_port)}`];
  if (session.ingest_needs_token)
    settings.push('OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20YOUR_INGEST_TOKEN"');
  const chosen = Object.keys(GUIDES).find((name) => name === param("framework")) ?? "Laravel";
  const steps = GUIDES[chosen]?.(settings, endpoint(session.otlp_grpc_port)) ?? [];
  const frameworks = tabs(
    Object.keys(GUIDES).map((framework) => [framework, here({ framework }), framework === chosen]),
  );
  const guide = h(
    "section",
    { class: "panel" },
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("h2", {}, "Send your jobs' spans here"),
        h("p", {}, "To look around first, run queuelens serve --demo."),
      ),
      frameworks,
    ),
    h(
      "ol",
      { class: "steps" },
      steps.map(([instruction, lines]) => h("li", {}, h("p", {}, instruction), lines && snippet(lines))),
    ),
  );
  return [h("div", { class: "notices" }, arrivalNotice(arrivals)), guide];
}

/** @returns {import("../ui/panel.js").Page} */
export const connectPage = () => ({
  title: "Connect",
  timeless: true,
  parts: [heading("Connect"), block(connectGuide, "stack")],
});
