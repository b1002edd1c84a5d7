// A BullMQ worker.
const { appendFileSync, readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Worker } = require("bullmq");

async function store({ data: { order, seconds = 0.01 } }) {
  if (!(order >= 0)) throw new Error(`there is no order ${order}`);
  await sleep(seconds * 1000);
  const stored = readFileSync(process.env.STORED, { encoding: "utf8", flag: "a+" }).split("\n");
  if (!stored.includes(`${order}`)) appendFileSync(process.env.STORED, `${order}\n`); // a job may run twice
}

const worker = new Worker(process.env.QUEUELAG_QUEUE, store, {
  connection: { url: process.env.QUEUELAG_URL },
  concurrency: 4,
});
process.on("SIGTERM", () => worker.close());
