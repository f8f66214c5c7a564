import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

const agent = new Agent({ keepAlive: true });

/** Makes a response with the lightest client there is, since it shares the processor with the server. */
export const postResponse = (url, body) =>
  new Promise((resolve, reject) => {
    const options = { method: "POST", agent, headers: { "content-type": "application/json" } };
    request(`${url}/v1/responses`, options, (reply) => resolve(text(reply)))
      .on("error", reject)
      .end(body);
  });

export const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
