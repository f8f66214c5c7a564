#!/usr/bin/env bash
# Packs node, the runtime and the GPU check for a Linux machine with no Node and no network. Needs tar and xz.
# Usage: npm run pack-gpu-check [-- ARCHIVE]
set -euo pipefail
archive=$(realpath -m "${1:-gpu-check.tar.xz}")
limit_bytes=$((60 * 1024 * 1024))
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/gpu-check
mkdir "$root"

# Left out: deno, so there is no python tool; onnxruntime for other platforms; the CUDA provider, which alone is too large.
libraries=node_modules/onnxruntime-node/bin/napi-v6/linux/$(node -p process.arch)
npm ls --omit=dev --all --parseable | sed -n "s|^$PWD/||p" | grep -vE '/(@deno/|onnxruntime-node$)' |
  tar -c --exclude='*.map' --exclude='*.d.ts' --exclude='gpt-tokenizer/cjs' --exclude='gpt-tokenizer/dist' \
    --exclude='gpt-tokenizer/data' --exclude='gpt-tokenizer/src' -T - \
    package.json NOTICE dist config models node_modules/onnxruntime-node/package.json "$libraries/libonnxruntime.so.1" |
  tar -x -C "$root"
cp "$(node -p process.execPath)" "$root/node"
npx esbuild test/gpu/check.ts --bundle --platform=node --format=esm --packages=external --log-level=warning --outfile="$root/check.js"

launcher() {
  printf '#!/bin/sh\nhere=$(dirname "$0")\nORT_DISABLE_TELEMETRY=1 RUNTIME_TOOLS=none exec "$here/node" "$here/%s" "$@"\n' "$2" >"$root/$1"
  chmod +x "$root/$1"
}
launcher check check.js
launcher runtime dist/src/cli/main.js

tar -c -C "$stage" gpu-check | xz -3 -T0 >"$archive"
bytes=$(stat -c %s "$archive")
echo "$archive: $((bytes / 1024 / 1024)) MiB"
[ "$bytes" -lt "$limit_bytes" ] || { echo "That is over the limit of 60 MiB." >&2; exit 1; }
