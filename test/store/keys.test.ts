import { expect, test } from "vitest";
import { Keys } from "../../src/store/keys.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";

onBoth((kind) => {
  test("limits that are set at the same time all hold, and a key keeps the time it was first revoked", async () => {
    const keys = new Keys(await (await newPlace(kind)).open());
    await keys.create({ name: "ada", admin: false }, { tokens_per_minute: 9, budget_period: "day" }, new Date());
    const changes = [{ budget_tokens: 5 }, { requests_per_minute: 7 }, { tokens_per_minute: null }];
    await Promise.all(changes.map((change) => keys.setLimits("ada", change)));
    await keys.revoke("ada", new Date(0));
    expect(await keys.revoke("ada", new Date(1))).toMatchObject({
      ...{ budget_tokens: 5, requests_per_minute: 7, tokens_per_minute: null, budget_period: "day" },
      revoked_at: "1970-01-01T00:00:00.000Z",
    });
  });
});
