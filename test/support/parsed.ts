/** Folds a parser's events into messages and repairs, and fails on events out of order. */
export function fold(events) {
  const [messages, repairs] = [[], []];
  let open = null;
  for (const event of events) {
    if (event.type === "repair") repairs.push(event.damage);
    else if (Boolean(open) === (event.type === "messageStart")) throw new Error(`${event.type} is out of order`);
    else if (event.type === "messageStart") open = { ...event.header, text: "" };
    else if (event.type === "text") open.text += event.delta;
    else {
      messages.push({ ...open, complete: event.complete });
      open = null;
    }
  }
  if (open) throw new Error("a message was left open");
  return { messages, repairs };
}
