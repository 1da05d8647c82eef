// Opens an HTML report at phone width, and prints what the browser made of it.
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [executablePath, report] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
let requests = 0;
page.on("request", () => requests++);
await page.goto(pathToFileURL(report).href);

const isDrawn = (chart) => [...chart.querySelectorAll(".bars i")].some((bar) => bar.offsetHeight > 10);
const charts = await Promise.all((await page.locator("figure").all()).map((chart) => chart.evaluate(isDrawn)));
const seen = {
  text: await page.innerText("main"),
  injected: await page.locator("img, script, b").count(),
  drawnCharts: charts.filter(Boolean).length,
  overflow: await page.locator("html").evaluate((root) => root.scrollWidth - root.clientWidth),
  requests,
};
console.log(JSON.stringify(seen));
await browser.close();
