/**
 * Waits if a response says that no request is left. Call it between the requests of a long job.
 *
 * @param {Response} response
 * @returns {Promise<void>}
 */
export async function pauseIfSpent(response) {
  const spent = [...(response.headers.get("RateLimit") ?? "").matchAll(/;r=0;t=(\d+)/g)];
  if (spent.length === 0) return;
  const wait = Math.max(...spent.map((tier) => Number(tier[1])));
  await new Promise((resume) => setTimeout(resume, wait * 1000));
}
