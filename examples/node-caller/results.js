// node results.js: prints each ticket's result, until Ctrl-C.
import { connectToDure, results } from "./dure.js";

const nats = await connectToDure();
process.once("SIGINT", () => nats.drain());

for await (const run of results(nats)) {
  console.log(`Ticket ${run.metadata?.ticket} ${run.status}: ${run.answer ?? run.error}`);
}
