import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/cuda/*.check.ts"],
    globalSetup: ["test/cuda/set-up.ts"],
    env: { ORT_DISABLE_TELEMETRY: "1" },
    reporters: ["verbose"],
    fileParallelism: false,
    testTimeout: 240_000,
  },
});
