import type { z } from "zod";

export interface SchemaIssue {
  /** For example `input[0].content`. Empty for the value as a whole. */
  readonly path: string;
  readonly message: string;
}

/** The first issue that zod found. For a union, it is the issue of the alternative that matched best. */
export function firstIssue(issues: readonly z.core.$ZodIssue[], base: readonly PropertyKey[] = []): SchemaIssue {
  const [issue] = issues;
  const path = [...base, ...(issue?.path ?? [])];
  if (issue?.code === "invalid_key") return firstIssue(issue.issues, path);
  if (issue?.code === "invalid_union") {
    const closest = issue.errors.find(
      ([first]) => first !== undefined && (first.path.length > 0 || first.code !== "invalid_type"),
    );
    if (closest !== undefined) return firstIssue(closest, path);
  }
  const expected =
    issue?.code === "invalid_union" ? issue.errors.flat().flatMap((it) => ("expected" in it ? it.expected : [])) : [];
  const spelt = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  const message = expected.length > 0 ? `expected ${expected.join(" or ")}` : (issue?.message ?? "invalid");
  return {
    path: spelt.replace(/^\./, ""),
    message: message.replace(/^Invalid (?:input|option): /, "").replace(/\.$/, ""),
  };
}
