// Preloaded into the runtime. On SIGUSR2 it collects garbage, as a long download would, and says so once finalizers have run.
process.on("SIGUSR2", () => {
  globalThis.gc();
  setTimeout(() => console.error("garbage collected"), 100);
});
