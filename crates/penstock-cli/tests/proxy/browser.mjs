// Calls an API from a page of another origin, and prints what its script could read.
// Usage: browser.mjs CHROMIUM PAGE_URL API_URL TIMES
import { chromium } from "playwright-core";

const [executablePath, pageUrl, api, times] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage();
  await page.goto(pageUrl);
  const results = await page.evaluate(
    async ({ api, times }) => {
      const results = [];
      for (let number = 0; number < times; number++) {
        try {
          // The custom header makes the browser send a preflight each time.
          const response = await fetch(`${api}/${number}`, { headers: { "X-Custom": "1" } });
          const headers = Object.fromEntries(response.headers);
          results.push({ status: response.status, headers, body: await response.json() });
        } catch (error) {
          results.push({ error: String(error) });
        }
      }
      return results;
    },
    { api, times: Number(times) },
  );
  console.log(JSON.stringify(results));
} finally {
  await browser.close();
}
