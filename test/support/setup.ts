import fc from "fast-check";

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 1), numRuns: Number(process.env.TEST_RUNS ?? 200) });

// The settings of whoever runs the tests must not reach them.
for (const name of Object.keys(process.env)) if (name.startsWith("RUNTIME_")) delete process.env[name];
process.env.RUNTIME_DEVICE = "cpu";
