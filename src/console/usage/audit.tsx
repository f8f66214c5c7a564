/** A statement to download, and the ledger's verification. The server does both in a process of their own. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Caller, Verification } from "../../api/console/wire.ts";
import { countText } from "../../usage/count-text.ts";
import { downloadFile, fetchJson, withQuery } from "../api.ts";
import { Failure, Loading } from "../parts/states.tsx";
import { useAction } from "../resource.tsx";

export function StatementForm({ caller }: { caller: Caller }): JSX.Element {
  const download = useAction();
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement, event.submitter);
    const { month, format, key = caller.name ?? "none" } = Object.fromEntries(form) as Record<string, string>;
    const path = withQuery("usage/statement", { month, format, key });
    download.start(() => downloadFile(path, `statement-${key}-${month}.${format}`));
  }
  const thisMonth = caller.today.slice(0, 7);
  return (
    <form class="card" aria-label="Statement" onSubmit={submit}>
      <h2>Statement</h2>
      <p class="soft">
        One key's bill for a month. <code>runtime audit check</code> compares the signed file with your receipts.
      </p>
      <div class="filters">
        {caller.admin && caller.name !== null && (
          <label class="field">
            <span>Key</span>
            <input name="key" required defaultValue={caller.name} />
          </label>
        )}
        <label class="field">
          <span>Month</span>
          <input name="month" type="month" required defaultValue={thisMonth} max={thisMonth} />
        </label>
      </div>
      <div class="buttons">
        <button type="submit" name="format" value="html" aria-disabled={download.isBusy}>
          Download the page
        </button>
        <button type="submit" name="format" value="jsonl" aria-disabled={download.isBusy}>
          Download the signed file
        </button>
      </div>
      {download.isBusy && <Loading>Checking and signing the month's entries…</Loading>}
      {download.error && <Failure error={download.error} />}
    </form>
  );
}

export function LedgerCheck({ caller }: { caller: Caller }): JSX.Element {
  const check = useAction();
  const [result, setResult] = useState<Verification>();
  const verify = (): void =>
    check.start(async () => setResult(await fetchJson<Verification>("usage/verify", { method: "POST" })));
  return (
    <section class="card" aria-label="Ledger">
      <h2>Ledger</h2>
      <p class="soft">
        Checks the hash, the counts and the cost of{" "}
        {caller.admin ? "every entry, and their chain" : "your key's entries"}.
      </p>
      <div class="buttons">
        <button type="button" aria-disabled={check.isBusy} onClick={verify}>
          Verify
        </button>
      </div>
      {check.isBusy && <Loading>Reading the entries…</Loading>}
      {check.error && <Failure error={check.error} />}
      {result && !check.isBusy && !check.error && <Verdict result={result} />}
    </section>
  );
}

function Verdict({ result: { fault, entries, head, scope } }: { result: Verification }): JSX.Element {
  if (fault !== null) {
    const place = fault.sequence === null ? "" : ` at entry ${fault.sequence}`;
    return <Failure error={{ message: `Failed${place}. ${fault.problem}` }} />;
  }
  return (
    <div class="notice good" role="status">
      <span>
        <b>Consistent.</b> {entries === 1 ? "1 entry holds" : `${countText(entries)} entries hold`}.{" "}
        {entries > 0 && scope === "ledger" && (
          <>
            Whoever can write them could rewrite their hashes too, so keep this head for{" "}
            <code>runtime audit verify --head</code>: <code>{head}</code>
          </>
        )}
        {scope === "key" && "That none was added, left out or rewritten takes a statement and your receipts to prove."}
      </span>
    </div>
  );
}
