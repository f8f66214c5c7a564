/** The steps of long work take turns, and leave gaps. A small request needs many turns of its own to get anywhere. */
import { setTimeout } from "node:timers/promises";
import type { Compilable } from "kysely";
import type { Database } from "../database.ts";

/** A gap of its whole length is not needed after a step that has only waited, as for another process's lock. */
const LONGEST_GAP_MS: number = 100;
const FREE_READS: number = 4;

/** Runs steps one at a time, and pauses after each for as long as it took. */
export class Turns {
  #free: Promise<unknown> = Promise.resolve();

  take<T>(step: () => T | Promise<T>): Promise<T> {
    let startMs = 0;
    const result = this.#free.then(() => {
      startMs = performance.now();
      return step();
    });
    const pause = (): Promise<void> => setTimeout(Math.min(performance.now() - startMs, LONGEST_GAP_MS));
    this.#free = result.then(pause, pause);
    return result;
  }
}

const TURNS: WeakMap<Database, Turns> = new WeakMap();

/** SQLite has one thread for all keys, whereas PostgreSQL serves them side by side. */
function queryInTurn<T>(database: Database, query: () => Promise<T>): Promise<T> {
  if (database.kind === "postgres") return query();
  const turns = TURNS.get(database) ?? new Turns();
  TURNS.set(database, turns);
  return turns.take(query);
}

/** For one of many writes. */
export const writeInTurn = (database: Database, queries: readonly Compilable[]): Promise<unknown[][]> =>
  queryInTurn(database, () => database.write(queries));

/** For read number `step`, from 0, of a history. An ordinary history takes only a few, and waits for none. */
export const readInTurn = <Row>(database: Database, query: Compilable<Row>, step: number): Promise<Row[]> =>
  step < FREE_READS ? database.read(query) : queryInTurn(database, () => database.read(query));
