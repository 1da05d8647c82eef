// Fetches each URL three times, and prints what ratelimit-header-parser makes of the replies.
import { getRateLimit } from "ratelimit-header-parser";

/** @param {string} url */
async function read(url) {
  const response = await fetch(url);
  await response.text();
  const parsed = getRateLimit(response);
  const reset = parsed?.reset && Math.floor(parsed.reset.getTime() / 1000);
  return { ...parsed, status: response.status, reset };
}

const servers = [];
for (const url of process.argv.slice(2)) {
  servers.push([await read(url), await read(url), await read(url)]);
}
console.log(JSON.stringify(servers));
