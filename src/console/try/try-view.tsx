import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ModelCard } from "../../api/run/scope.ts";
import { Select } from "../parts/controls.tsx";
import { Empty, Failure, Loading } from "../parts/states.tsx";
import { useResource } from "../resource.tsx";
import { readStored, writeStored } from "../tab-storage.ts";
import { ApprovalNotice } from "./approval.tsx";
import { Composer } from "./composer.tsx";
import { useConversation } from "./conversation.tsx";
import { RunningTally } from "./tally.tsx";
import { TurnView } from "./turn.tsx";
import { findOpenApproval, type UserInput } from "./turns.ts";

const EFFORT_NAMES = { low: "Low", medium: "Medium", high: "High" } as const;
/** Even the built-in model can answer this one. */
const EXAMPLE: string = "What is 7351 * 482?";
/** A reader who has scrolled further up than this is left there. */
const FOLLOW_WITHIN_PX: number = 80;

interface Choices {
  readonly modelId: string;
  readonly chosenTools: readonly string[];
  readonly effort: keyof typeof EFFORT_NAMES;
  readonly instructions: string;
}

const chooseDefaults = ({ id, native_tools }: ModelCard): Choices => ({
  modelId: id,
  chosenTools: native_tools ? ["python"] : [],
  effort: "medium",
  instructions: "",
});

/** As in `runtime chat`, an MCP call needs approval unless its server marks it as read-only. */
function declareTool(name: string): object {
  if (name === "python") return { type: "code_interpreter", container: { type: "auto" } };
  if (name === "shell") return { type: "shell", environment: { type: "container_auto" } };
  if (name === "browser") return { type: "web_search" };
  const require_approval = name === "javascript" ? "never" : { never: { read_only: true } };
  return { type: "mcp", server_label: name, require_approval };
}

export function TryView(): JSX.Element {
  const { body, error, reload } = useResource<{ data: readonly ModelCard[] }>("models");
  const [first, ...others] = body?.data ?? [];
  if (first !== undefined) return <Chat models={[first, ...others]} />;
  if (body !== undefined) return <Empty title="No model">This key may use none of this server's models.</Empty>;
  return <div class="page">{error ? <Failure error={error} onRetry={reload} /> : <Loading />}</div>;
}

function Chat({ models }: { models: readonly [ModelCard, ...ModelCard[]] }): JSX.Element {
  const { turns, send, stop, clear } = useConversation();
  // An approval must be answered with the tools that it was asked with, so these outlast a reload too.
  const [choices, setChoices] = useState<Choices>(() => readStored("choices") ?? chooseDefaults(models[0]));
  const { modelId, chosenTools, effort, instructions } = choices;
  const choose = (changes: Partial<Choices>): void => setChoices({ ...choices, ...changes });
  const model = models.find(({ id }) => id === modelId) ?? models[0];
  const tools = model.builtin_tools.filter((name) => chosenTools.includes(name));
  const isRunning = turns.some((turn) => turn.isRunning);
  const approval = isRunning ? undefined : findOpenApproval(turns);

  const log = useRef<HTMLDivElement>(null);
  const isFollowing = useRef(true);
  useLayoutEffect(() => {
    if (isFollowing.current) log.current?.scrollTo(0, log.current.scrollHeight);
  }, [turns]);
  function noteScroll({ currentTarget: box }: { currentTarget: HTMLElement }): void {
    isFollowing.current = box.scrollHeight - box.scrollTop - box.clientHeight < FOLLOW_WITHIN_PX;
  }

  function ask(input: UserInput): void {
    writeStored("choices", choices);
    isFollowing.current = true;
    // The button that was pressed may go away.
    log.current?.parentElement?.querySelector("textarea")?.focus();
    const settings = { model: model.id, tools: tools.map(declareTool), reasoning: { effort } };
    void send(input, { ...settings, instructions: instructions || undefined });
  }
  const toggleTool = (name: string): void =>
    choose({ chosenTools: tools.includes(name) ? tools.filter((it) => it !== name) : [...tools, name] });

  return (
    <div class="try">
      <section class="chat">
        <h1 class="unseen">Try</h1>
        <div class="log" role="log" aria-busy={isRunning} ref={log} onScroll={noteScroll}>
          {turns.length === 0 && (
            <Empty title={`Try ${model.id}`}>
              <p>Ask something, and watch its rounds add up. The runs are stored and billed like any others.</p>
              <button type="button" onClick={() => ask({ text: EXAMPLE, files: [] })}>
                {EXAMPLE}
              </button>
            </Empty>
          )}
          {turns.map((turn, at) => (
            <TurnView key={at} turn={turn} />
          ))}
          {approval && <ApprovalNotice approval={approval} onAnswer={ask} />}
        </div>
        <Composer
          state={isRunning ? "running" : approval ? "awaitingApproval" : "ready"}
          takesFiles={tools.includes("python") || tools.includes("shell")}
          onSend={(text, files) => ask({ text, files })}
          onStop={stop}
        >
          {model.builtin_tools.map((name) => (
            <label key={name} class="chip">
              <input type="checkbox" checked={tools.includes(name)} onChange={() => toggleTool(name)} />
              {name}
            </label>
          ))}
        </Composer>
      </section>
      <aside>
        <RunningTally runs={turns.flatMap(({ run }) => run ?? [])} contextTokens={model.context_window} />
        <section class="card" aria-label="Settings">
          <div class="filters">
            <Select
              label="Model"
              options={Object.fromEntries(models.map(({ id }) => [id, id]))}
              value={model.id}
              onChange={(it) => choose({ modelId: it })}
            />
            <Select label="Reasoning" options={EFFORT_NAMES} value={effort} onChange={(it) => choose({ effort: it })} />
          </div>
          <label class="field">
            <span>Instructions</span>
            <textarea
              rows={2}
              value={instructions}
              onInput={(event) => choose({ instructions: event.currentTarget.value })}
            />
          </label>
          <button type="button" onClick={clear}>
            New conversation
          </button>
        </section>
      </aside>
    </div>
  );
}
