/**
 * Waits if a response says that no request is left. Call it between the requests of a long job.
 *
 * @param {Response} response
 * @returns {Promise<void>}
 */
export async function pauseIfSpent(response) {
  const spent = response.headers.get("RateLimit")?.match(/remaining=0, reset=(\d+)/);
  if (!spent) return;
  const wait = Number(spent[1]);
  await new Promise((resume) => setTimeout(resume, wait * 1000));
}
