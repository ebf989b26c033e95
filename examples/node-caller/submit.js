// node submit.js TICKET TEXT
import { connectToDure, submit } from "./dure.js";

const [ticket, text] = process.argv.slice(2);
const nats = await connectToDure();
try {
  const run = await submit(nats, { id: `ticket-${ticket}`, text, metadata: { ticket } });
  console.log(`Ticket ${ticket} is run ${run}`);
} catch (error) {
  console.error(`Ticket ${ticket} was not taken: ${error.message}`);
  process.exitCode = 1;
} finally {
  await nats.close();
}
