// Prints the statuses of the console's page, and of its script and its style sheet, from an installed package.
import { serve } from "harmony-runtime";

const server = await serve({ model: "demo", tools: [], port: 0, logLevel: "error" });
const page = await fetch(`${server.url}/console`);
const paths = (await page.text()).match(/(?<=(?:src|href)=")[^"]+\.(?:js|css)[^"]*/g);
const parts = await Promise.all(paths.map((path) => fetch(new URL(path, page.url))));
console.log("console:", ...[page, ...parts].map(({ status }) => status));
await server.close();
