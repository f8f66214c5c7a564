# Every setting, with its default. docs/configuration.md describes them.
model: gpt-oss-20b
models: {}
names: []
precision: null
engine: onnx
engineUrl: []
engineKey: null
engineModel: null
remote:
  connectSeconds: 10
  silenceSeconds: 300
  healthSeconds: 5
  retries: 3
chat:
  basePath: /v1
  stream: true
  maxTokensField: max_tokens
  sharedCache: false
device: auto
tools: [python]
context: null
slots: null
cacheTokens: null
batching: true
drafting: true
kernels: true
threads: 0
host: 127.0.0.1
port: 8000
cors: []
logLevel: null
dataDir: null
databaseUrl: null
postgres:
  connections: 10
  waitSeconds: 15
  leaseSeconds: 15
  progressSeconds: 2
drain:
  noticeSeconds: 0
  seconds: 25
modelsDir: null
prices: null
priceFrom: null
usage:
  cachedTokens: null
api:
  reasoning: auto
  retentionDays: 30
  keepAliveSeconds: 10
  attachmentsMb: 64
  tags: []
limits:
  runs: 1024
  rounds: 160
  toolCalls: 128
  reasoningTokens: null
  toolOutputTokens: 4096
  bodyMb: 16
  bodiesMb: null
  conversationMb: 16
  storageMb: 1024
  connections: 65536
  receiveSeconds: 300
containers:
  kept: 8
  idleSeconds: 600
python:
  sandbox: auto
  executable: null
  packagesDir: null
  timeoutSeconds: 120
  memoryMb: 1024
  totalMemoryMb: null
  diskMb: 128
  processes: 32
  outputCharacters: 16000
  sandboxes: 8
  waitSeconds: 600
  warm: 2
javascript:
  timeoutSeconds: 30
  memoryMb: 256
  totalMemoryMb: null
  outputCharacters: 16000
  sandboxes: 8
  waitSeconds: 600
browser:
  search: null
  folder: null
  keys: []
  searchUrl: null
  searchKey: null
  usdPerSearch: null
  web: true
  allowDomains: []
  denyDomains: []
  allowAddresses: []
  timeoutSeconds: 20
  pageMb: 10
  redirects: 5
mcp:
  timeoutSeconds: 60
mcpServers: {}
