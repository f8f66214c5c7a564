import { join } from "node:path";
import { type Database, type PostgresSettings, statement } from "./database.ts";
import { migrate } from "./migrations.ts";
import { openSqlite } from "./sqlite/database.ts";
import { VERSION_1 } from "./sqlite/version-1.ts";
import { VERSION_2 } from "./sqlite/version-2.ts";
import { VERSION_3 } from "./sqlite/version-3.ts";

/** Never change a migration that has been released. */
export const MIGRATIONS: readonly (readonly string[])[] = [VERSION_1, VERSION_2, VERSION_3];

export interface StoreSettings {
  readonly dataDir: string;
  readonly databaseUrl: string | null;
  readonly postgres: PostgresSettings;
}

export const sqlitePath = (dataDir: string): string => join(dataDir, "runtime.sqlite");

/** Opens the data folder's SQLite database, and creates or migrates it as needed. */
export async function openDatabase(dataDir: string): Promise<Database> {
  const database = await openSqlite(sqlitePath(dataDir));
  try {
    await database.write([statement("create table if not exists migrations (version integer primary key)")]);
    await migrate(database, MIGRATIONS);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** The database that the settings choose. PostgreSQL's driver is loaded only for those who use it. */
export async function openStore({ dataDir, databaseUrl, postgres }: StoreSettings): Promise<Database> {
  if (databaseUrl === null) return openDatabase(dataDir);
  return (await import("./postgres/database.ts")).openPostgres(databaseUrl, postgres);
}
