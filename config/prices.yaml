# The default prices. docs/prices.md describes the format.
# A model that you run yourself has no list price, so these are what one provider asks for the same tokens.

sources:
  groq-2025-09: Groq's list prices, as LiteLLM's price file had them in September 2025.
  groq-2026-07: Groq's list prices, as models.dev had them in July 2026.
  demo: Nobody sells this model. It borrows gpt-oss-20b's rates, to show how costs work.

prices:
  - model: gpt-oss-20b
    effective: 2025-09-01
    source: groq-2025-09
    usdPerMillionTokens: { input: 0.10, output: 0.50 }
  - model: gpt-oss-20b
    effective: 2026-07-01
    source: groq-2026-07
    usdPerMillionTokens: { input: 0.075, cached: 0.0375, output: 0.30 }
    usdPerCall: &own-tools { python: 0, javascript: 0 } # They run on your machine.

  - model: gpt-oss-120b
    effective: 2025-09-01
    source: groq-2025-09
    usdPerMillionTokens: { input: 0.15, output: 0.75 }
  - model: gpt-oss-120b
    effective: 2026-07-01
    source: groq-2026-07
    usdPerMillionTokens: { input: 0.15, cached: 0.075, output: 0.60 }
    usdPerCall: *own-tools

  - model: demo
    effective: 2025-09-01
    source: demo
    usdPerMillionTokens: { input: 0.075, cached: 0.0375, output: 0.30 }
    usdPerCall: *own-tools
