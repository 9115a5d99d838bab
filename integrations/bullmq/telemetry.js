// Sends BullMQ's spans to queuelens.

import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { detectResources, envDetector, serviceInstanceIdDetector } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { BullMQOtel } from "bullmq-otel";

/** Call `provider.shutdown()` before the process exits: it sends what is left. */
export const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [serviceInstanceIdDetector, envDetector] }),
  // A process that is killed loses what it has not sent, so send each second.
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter(), { scheduledDelayMillis: 1000 })],
});
provider.register();

/** Pass it to every Queue, Worker and FlowProducer. */
export const telemetry = new BullMQOtel({ tracerName: "bullmq" });

/**
 * Adds each job's delay and backoff to its span. BullMQ sends neither, so they would look like waiting.
 * @param {import("bullmq").Worker} worker
 */
export function reportDelays(worker) {
  worker.on("completed", describe);
  worker.on("failed", (job) => job && describe(job));
}

/** @param {import("bullmq").Job} job */
function describe(job) {
  const willRetry = !job.finishedOn;
  trace.getActiveSpan()?.setAttributes({
    "job.queued_at": job.timestamp / 1000,
    "job.delay": (job.opts.delay ?? 0) / 1000,
    "job.retry_at": willRetry ? (Date.now() + job.delay) / 1000 : undefined,
  });
}
