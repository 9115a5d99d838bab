// A BullMQ application, set up as integrations/bullmq says. `work` runs a worker, `dispatch` adds one of each job.

import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { provider, reportDelays, telemetry } from "./telemetry.js";

const connection = { url: process.env.REDIS_URL };

const handlers = {
  plain: () => sleep(300),
  delayed() {},
  retried(job) {
    if (job.attemptsMade === 0) throw new Error("once");
  },
  broken() {
    throw new Error("always");
  },
  async overrunning() {
    const signal = AbortSignal.timeout(2000);
    await sleep(60_000, null, { signal }).catch(() => signal.throwIfAborted());
  },
};

if (process.argv[2] === "work") {
  const worker = new Worker("ai", async (job) => handlers[job.name](job), { connection, telemetry, concurrency: 4 });
  reportDelays(worker);
  process.on("SIGTERM", async () => {
    await worker.close();
    await provider.shutdown();
  });
  await worker.waitUntilReady();
  console.log("ready.");
} else {
  const queue = new Queue("ai", { connection, telemetry });
  await queue.add("plain", {});
  await queue.add("retried", {}, { attempts: 2, backoff: 4000 });
  await queue.add("broken", {});
  await queue.add("overrunning", {});
  await queue.add("delayed", {}, { delay: 4000 });
  await queue.close();
  await provider.shutdown();
}
