import { RuntimeError } from "../../errors.ts";
import { ENTRY, type Entry, hashEntry } from "../../store/entry.ts";
import { firstIssue } from "../../validate.ts";
import { readExport } from "../read-export.ts";

/** An export's entries, each well formed and there once. Whether they are the ledger's is for `verify` to say. */
export async function* readExportedEntries(path: string): AsyncGenerator<Entry> {
  const sequences = new Map<number, Set<number>>();
  let count = 0;
  const refusal = (fault: string): RuntimeError =>
    new RuntimeError({
      code: "invalid_export",
      problem: `Entry ${count} of ${path} ${fault}.`,
      remedy: "Give --export the file as `runtime audit export` wrote it.",
    });
  for await (const page of readExport(path)) {
    for (const given of page) {
      count += 1;
      const parsed = ENTRY.safeParse(given);
      if (!parsed.success) {
        const { path: field, message } = firstIssue(parsed.error.issues);
        throw refusal(`is no ledger entry: ${field === "" ? "" : `${field}: `}${message}`);
      }
      const entry: Entry = parsed.data;
      if (hashEntry(entry) !== entry.hash) throw refusal("does not have the content that its hash was made from");
      const seen = sequences.get(entry.chain ?? 0) ?? new Set<number>();
      if (seen.has(entry.sequence)) throw refusal("is there twice");
      sequences.set(entry.chain ?? 0, seen.add(entry.sequence));
      yield entry;
    }
  }
}
