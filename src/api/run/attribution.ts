/** Reads from a request whose cost its run is. */
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { isJsonObject } from "../../../harmony/message.ts";
import { toLabel } from "../../usage/labels.ts";
import type { RunLabel } from "../../usage/round-entry.ts";
import type { KeyScope } from "./scope.ts";

/** Any value is accepted, since a label does not change the answer. */
export const ATTRIBUTION = z.object({
  user: z.unknown().optional(),
  safety_identifier: z.unknown().optional(),
  metadata: z.unknown().optional(),
});

export type AttributionFields = z.output<typeof ATTRIBUTION>;

/** Node reads a header as Latin-1, which is how `fetch` writes one. Most other clients write UTF-8. */
export function readProject(header: string): string | undefined {
  const bytes = Buffer.from(header, "latin1");
  return toLabel(isUtf8(bytes) ? bytes.toString() : header);
}

export function readAttribution(
  { services, project }: KeyScope,
  api: string,
  fields: AttributionFields,
): Pick<RunLabel, "endUser" | "project" | "tags"> {
  const metadata = isJsonObject(fields.metadata) ? fields.metadata : {};
  const users = [api === "messages" ? metadata.user_id : undefined, fields.safety_identifier, fields.user];
  const tags = services.settings.tags.flatMap((name) => {
    const label = toLabel(metadata[name]);
    return label === undefined ? [] : [[name, label] as const];
  });
  return { endUser: users.map(toLabel).find(Boolean), project, tags: tags[0] && Object.fromEntries(tags) };
}
