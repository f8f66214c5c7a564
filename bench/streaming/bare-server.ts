/** Koa and nothing else. It writes frames that it was handed ready made, one a step. */
import { once } from "node:events";
import Koa from "koa";
import { answerParent } from "./child.ts";
import { Steps } from "./steps.ts";

const steps = new Steps();
let frames = [];

const app = new Koa().use(async (context) => {
  await once(context.req.resume(), "end");
  context.respond = false;
  context.res.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
  for (const frame of frames) {
    await steps.next();
    if (!context.res.write(frame)) await once(context.res, "drain");
  }
  context.res.end();
});

const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
answerParent(`http://127.0.0.1:${server.address().port}`, {
  setFrames(given) {
    frames = given;
  },
});
