import { Containers } from "../../src/agent/containers.ts";
import { listen } from "../../src/api/listen.ts";
import { Grammars } from "../../src/grammar/grammars.ts";
import { HarmonyFormat, harmonyEncoding } from "../../src/model/formats/harmony/harmony-format.ts";
import { startServices } from "../../src/runtime/services.ts";
import { openStore } from "../../src/store/open.ts";
import { POSTGRES } from "./servers/postgres.ts";

const PLACEMENT = {
  device: "cpu",
  hardware: "a script",
  reason: "",
  context_tokens: 4096,
  slots: 1,
  weight_bytes: 0,
  cache_bytes: 0,
  cpu_operators: {},
};

function modelOf(engine, tokenizer, options) {
  const format =
    options.format ?? new HarmonyFormat(harmonyEncoding(tokenizer), tokenizer.markers.get("<|endoftext|>"));
  return {
    name: options.name ?? "scripted",
    engine,
    format,
    tokenizer: { ...tokenizer, close: async () => {} },
    grammars: options.grammars ?? new Grammars(tokenizer),
    sampling: { temperature: 1, topP: 1, topK: 0 },
  };
}

/** The real server on a loopback port, around an engine and a python tool of the caller's. It needs no test runner. */
export async function serveEngine({ engine, tokenizer, python, dataDir, log, ...options }) {
  const prices = options.prices ?? (() => undefined);
  const services = await startServices({
    models: [{ ...options, engine }, ...(options.otherModels ?? [])].map((own) => ({
      model: own.model ?? modelOf(own.engine, tokenizer, { grammars: options.grammars, ...own }),
      placement: PLACEMENT,
      cacheRule: own.cacheRule ?? "first-round",
      names: own.names ?? [],
    })),
    tools: new Map(Object.entries({ ...(python && { python }), ...options.tools })),
    mcpLabels: options.mcpLabels ?? new Map(),
    containers: new Containers({ kept: 8, idleSeconds: 600, ...options.containers }),
    limits: {
      runs: 1024,
      rounds: 8,
      toolCalls: 8,
      toolOutputTokens: 4096,
      conversationMb: 16,
      storageMb: 1024,
      ...options.limits,
    },
    tracer: options.tracer,
    toolKeys: new Map(Object.entries(options.toolKeys ?? {})),
    settings: {
      reasoning: "auto",
      retentionDays: 30,
      keepAliveSeconds: 10,
      attachmentsMb: 64,
      tags: [],
      ...options.api,
    },
    storeSettings: { dataDir, databaseUrl: options.databaseUrl ?? null, postgres: POSTGRES },
    database: await openStore({
      dataDir,
      databaseUrl: options.databaseUrl ?? null,
      postgres: { ...POSTGRES, ...options.postgres },
    }),
    pricesFor: () => prices,
    log,
    now: options.now ?? (() => new Date()),
    nowMs: options.nowMs ?? (() => 0),
  });
  const server = await listen("127.0.0.1", 0, {
    log,
    cors: options.cors,
    bodyMb: options.bodyMb ?? 1,
    intake: { connections: 65_536, bodiesMb: 512, receiveSeconds: 300, ...options.intake },
    drain: { noticeSeconds: 0, seconds: 25, ...options.drain },
    services: () => services,
  });
  return { server, services };
}
