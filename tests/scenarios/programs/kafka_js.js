// A consumer on kafkajs, in a service that goes on without it. Its flags are those of kafka_work.py.
const { setTimeout: sleep } = require("node:timers/promises");
const { parseArgs } = require("node:util");
const { Kafka, logLevel } = require("kafkajs");

const BAD = 81;
const options = Object.fromEntries(["settings", "work", "bad", "style"].map((name) => [name, { type: "string" }]));
const { settings = "{}", work = 0.002, bad, style } = parseArgs({ options }).values;
const { QUEUELAG_BOOTSTRAP_SERVERS: servers, QUEUELAG_QUEUE: topic, QUEUELAG_GROUP: groupId } = process.env;

const config = { groupId, maxWaitTimeInMs: 200, ...JSON.parse(settings) };
if (style === "never_restarts") config.retry.restartOnFailure = async () => false;
const kafka = new Kafka({ brokers: servers.split(","), logLevel: logLevel.WARN, retry: config.retry });
const consumer = kafka.consumer(config);

async function handle(message) {
  const { n } = JSON.parse(message.value);
  if (n === BAD && bad === "hangs") await sleep(600_000);
  if (n === BAD && bad === "raises") throw new Error(`cannot process ${n}`);
  await sleep(work * 1000);
}

async function eachBatch({ batch, heartbeat }) {
  for (const message of batch.messages) {
    await handle(message);
    if (style === "batches_with_heartbeats") await heartbeat();
  }
}

const commits = (ahead) => ({
  autoCommit: false,
  eachMessage: async ({ partition, message }) => {
    await handle(message);
    await consumer.commitOffsets([{ topic, partition, offset: String(Number(message.offset) + ahead) }]);
  },
});

const styles = {
  batches: { eachBatch },
  batches_with_heartbeats: { eachBatch },
  never_commits: { autoCommit: false, eachMessage: ({ message }) => handle(message) },
  commits_its_offset: commits(0),
  commits_the_next_offset: commits(1),
  sets_aside: { eachMessage: ({ message }) => handle(message).catch(console.error) },
};

async function main() {
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run(styles[style] ?? { eachMessage: ({ message }) => handle(message) });
}

setInterval(() => {}, 60_000);
process.on("SIGTERM", () => consumer.disconnect().finally(() => process.exit()));
main();
