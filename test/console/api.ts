/** `get(path, secret)` on a server gives the reply's status and its JSON. */
export function connectApi({ server }) {
  const send = (path, secret, method = "GET") =>
    fetch(`${server.url}/v1/${path}`, { method, headers: secret ? { authorization: `Bearer ${secret}` } : {} });
  const get = async (...request) => {
    const reply = await send(...request);
    return { status: reply.status, ...(await reply.json()) };
  };
  return { send, get };
}
