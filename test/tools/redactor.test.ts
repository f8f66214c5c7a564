import { expect, test } from "vitest";
import { createRedactor } from "../../tools/mcp/server.ts";

test.each([
  ["ROOT", "/srv/my notes", false],
  ["MODE", "production", false],
  ["PORT", "8080", false],
  ["DB_PASSWORD", "otters", true],
  ["KEY_FILE", "/etc/otter.pem", true],
  ["ODD", "sk-12345abc", true],
  ["ODD", "/wJalrXUtnFEMIK7MDENGbPxRfiCYzzz+k", true],
  ["DATABASE", "postgres://ada:otters@host/db", true],
])("the variable %s=%s is hidden: %s", (name, value, isHidden) => {
  const redact = createRedactor({ command: "server", env: { [name]: value } });
  expect(redact(`It is ${value}.`)).toBe(`It is ${isHidden ? "[hidden]" : value}.`);
});
