import { COMMAND_LINE_CLIENTS } from "./command-lines.ts";
import { PYTHON_CLIENTS } from "./python-clients.ts";

const CLIENTS = [...COMMAND_LINE_CLIENTS, ...PYTHON_CLIENTS];

/** No names choose all. */
export function chooseClients(names) {
  const known = new Set(CLIENTS.map(({ name }) => name));
  const unknown = names.find((name) => !known.has(name));
  if (unknown !== undefined) throw new Error(`There is no client ${unknown}. Name any of ${[...known].join(", ")}.`);
  return CLIENTS.filter(({ name }) => names.length === 0 || names.includes(name));
}
