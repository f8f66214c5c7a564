# Every setting, with its default. docs/configuration.md describes them.
model: gpt-oss-20b
engine: onnx
device: auto
tools: [python]
context: null
slots: null
threads: 0
host: 127.0.0.1
port: 8000
logLevel: null
dataDir: null
modelsDir: null
prices: null
priceFrom: null
usage:
  cachedTokens: first-round
api:
  reasoning: auto
  retentionDays: 30
  keepAliveSeconds: 10
limits:
  rounds: 32
  toolCalls: 24
  bodyMb: 16
python:
  timeoutSeconds: 120
  memoryMb: 512
  outputCharacters: 16000
  sandboxes: 8
