/**
 * Waits if a response says that no request is left. Call it between the requests of a long job.
 *
 * @param {Response} response
 * @returns {Promise<void>}
 */
export async function pauseIfSpent(response) {
  if (response.headers.get("X-RateLimit-Remaining") !== "0") return;
  const wait = Number(response.headers.get("X-RateLimit-Reset"));
  await new Promise((resume) => setTimeout(resume, wait * 1000));
}
