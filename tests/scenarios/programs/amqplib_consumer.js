// A consumer on amqplib. Its options come as one JSON argument, and mean what they do in amqp_options.py.
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const amqp = require("amqplib");

const defaults = { prefetch: 10, work: 0.005, first: 50, every: 1e9, ack: "after", reconnect: "fully" };
const options = { ...defaults, ...JSON.parse(process.argv[2]) };
let last = Promise.resolve();

async function handle(channel, message) {
  const { n } = JSON.parse(message.content);
  const spared = options.once && message.fields.redelivered;
  const trouble = n >= options.first && (n - options.first) % options.every === 0 && !spared && options.trouble;
  await sleep(1000 * options.work * (options.random ? -Math.log(1 - Math.random()) : 1));
  if (trouble === "forget") return;
  if (trouble === "fail") return channel.nack(message);
  if (options.done) fs.appendFileSync(options.done, `${n}\n`);
  if (options.ack === "after") channel.ack(message);
  if (trouble === "ack twice") channel.ack(message);
}

async function session() {
  const connection = await amqp.connect(process.env.QUEUELAG_URL, { noDelay: true });
  connection.on("error", console.error);
  const channel = await connection.createChannel();
  channel.on("error", console.error);
  const closed = new Promise((resolve) => channel.on("close", resolve));
  await channel.prefetch(options.prefetch);
  await channel.consume(process.env.QUEUELAG_QUEUE, (message) => {
    if (options.ack === "before") channel.ack(message);
    last = (options.iterate ? last : Promise.resolve()).then(() => handle(channel, message)).catch(console.error);
  });
  await closed;
  await connection.close();
}

(async () => {
  for (;;) {
    await session().catch(console.error);
    await sleep(options.reconnect ? 500 : 3600_000);
  }
})();
