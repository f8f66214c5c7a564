import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Select } from "../parts/controls.tsx";
import { changeQuery, linkTo, type RouteQuery } from "../route.tsx";

const TRAITS = { "": "All runs", tool: "With a tool call", repair: "With a repair", failure: "Not completed" };
const APIS = { "": "Any", responses: "Responses", chat: "Chat", completions: "Completions", messages: "Messages" };

export function RunFilters({ query, showsKeys }: { query: RouteQuery; showsKeys: boolean }): JSX.Element {
  const change = (name: string, value: string): void => changeQuery({ [name]: value, after: undefined });
  const input = (name: string, label: string, type: TextFilterProps["type"] = "text"): JSX.Element => (
    <TextFilter label={label} type={type} value={query[name] ?? ""} onChange={(it) => change(name, it)} />
  );
  return (
    <form class="filters" aria-label="Filters" onSubmit={(event) => event.preventDefault()}>
      <Select<string> label="Show" options={TRAITS} value={query.has ?? ""} onChange={(it) => change("has", it)} />
      <Select<string> label="API" options={APIS} value={query.api ?? ""} onChange={(it) => change("api", it)} />
      {input("model", "Model")}
      {showsKeys && input("key", "Key")}
      {input("user", "User")}
      {input("project", "Project")}
      <div class="period">
        {input("since", "From", "date")}
        {input("until", "To", "date")}
      </div>
      {Object.keys(query).length > 0 && <a href={linkTo("runs")}>Clear</a>}
    </form>
  );
}

interface TextFilterProps {
  readonly label: string;
  readonly type: "text" | "date";
  readonly value: string;
  onChange(value: string): void;
}

/** It applies on Enter or when it is left, and not at each letter. */
function TextFilter({ label, type, value, onChange }: TextFilterProps): JSX.Element {
  const [typed, setTyped] = useState(value);
  useEffect(() => setTyped(value), [value]);
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type={type as "text"}
        placeholder="Any"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onChange={(event) => onChange(event.currentTarget.value.trim())}
      />
    </label>
  );
}
