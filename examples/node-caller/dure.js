// Dure's bus contract, on the official NATS client.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

import { AckPolicy, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const NAMESPACE = process.env.DURE_NAMESPACE || "dure";
const PRINCIPAL = process.env.DURE_PRINCIPAL || "shop";
const SEND_AGAIN_MS = 3000;

function natsUrl() {
  if (process.env.DURE_NATS_URL) return process.env.DURE_NATS_URL;
  const callers = join(process.env.DURE_DATA || join(homedir(), ".dure"), "callers.json");
  const url = JSON.parse(readFileSync(callers, "utf8"))[PRINCIPAL];
  if (!url) throw new Error(`Start Dure with --caller ${PRINCIPAL}, or set DURE_NATS_URL.`);
  return url;
}

export function connectToDure() {
  // This client does not read credentials from a URL.
  const url = new URL(natsUrl());
  return connect({
    servers: url.host,
    user: decodeURIComponent(url.username) || undefined,
    pass: decodeURIComponent(url.password) || undefined,
    inboxPrefix: `_INBOX.${NAMESPACE}.${PRINCIPAL}`,
    maxReconnectAttempts: -1,
  });
}

/** Resolves to the run's id once the run is in SQL. Its `id` makes sending it again harmless. */
export async function submit(nats, submission) {
  const hash = createHash("sha256").update(`${PRINCIPAL}/${submission.id}`);
  const run = hash.digest("hex").slice(0, 24);
  const events = nats.subscribe(`${NAMESPACE}.events.${PRINCIPAL}.${run}`);
  const send = () => nats.publish(`${NAMESPACE}.submit.${PRINCIPAL}`, JSON.stringify(submission));
  send();
  const again = setInterval(send, SEND_AGAIN_MS);
  try {
    for await (const message of events) {
      // Only large events come in parts, and the two that matter here never do.
      const event = message.headers?.has("Dure-Part") ? {} : message.json();
      if (event.type === "run.accepted") return run;
      if (event.type === "run.rejected") throw new Error(event.problem.detail);
    }
    throw new Error("The connection to NATS is closed.");
  } finally {
    clearInterval(again);
  }
}

/** Yields each ended run, also those that ended while this service was away. One may repeat. */
export async function* results(nats) {
  const stream = `${NAMESPACE}-results`;
  const manager = await jetstreamManager(nats);
  await manager.consumers.add(stream, {
    name: PRINCIPAL,
    durable_name: PRINCIPAL,
    filter_subject: `${NAMESPACE}.results.${PRINCIPAL}`,
    ack_policy: AckPolicy.Explicit,
  });
  const consumer = await jetstream(nats).consumers.get(stream, PRINCIPAL);
  // If NATS loses the consumer this throws, and the service's next start makes it again.
  for await (const message of await consumer.consume({ abort_on_missing_resource: true })) {
    yield message.json();
    message.ack();
  }
}
