import { join } from "node:path";
import { type Database, openSqlite } from "./database.ts";
import { migrate } from "./migrations.ts";

export const databaseIn = (dataDir: string): string => join(dataDir, "runtime.sqlite");

/** The data folder's database, created or brought up to date as need be. */
export async function openDatabase(dataDir: string): Promise<Database> {
  const database = await openSqlite(databaseIn(dataDir));
  try {
    await migrate(database);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}
