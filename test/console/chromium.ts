/** Chromium on the console of a server that the caller has started. This needs no test runner. */
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);

export const launchChromium = () => chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

/** `faults` has each request to another origin, each exception, and each breach of the policy. */
export async function openConsole(browser, url, fragment = "", options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "UTC", ...options });
  const faults = [];
  page.on("request", (request) => new URL(request.url()).origin !== url && faults.push(request.url()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => !message.text().startsWith("Failed to load resource") && faults.push(message.text()));
  await page.goto(`${url}/console${fragment}`);
  const texts = async (selector) =>
    (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
  return { page, faults, texts };
}
