// Uses the example from a rate-limit page against a limit of one request, and prints what happened.
import { pathToFileURL } from "node:url";

const [example, url] = process.argv.slice(2);
const { fetchWithRetry, pauseIfSpent } = await import(pathToFileURL(example).href);

const statuses = [];
const realFetch = globalThis.fetch;
globalThis.fetch = async (...request) => {
  const response = await realFetch(...request);
  statuses.push(response.status);
  return response;
};

await fetchWithRetry(url);
const retried = await fetchWithRetry(url);
if (pauseIfSpent) {
  await pauseIfSpent(retried);
  await fetch(url);
}
console.log(JSON.stringify(statuses));
