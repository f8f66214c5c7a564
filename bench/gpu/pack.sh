#!/usr/bin/env bash
# Packs node, the engine and the GPU check for a Linux machine with no Node and no network. Needs tar and xz.
# Usage: npm run pack-gpu-check [-- ARCHIVE]
set -euo pipefail
archive=$(realpath -m "${1:-gpu-check.tar.xz}")
limit_bytes=$((60 * 1024 * 1024))
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/gpu-check
mkdir "$root"

# A bundle holds only the code that its entry imports, so the server's dependencies add nothing.
# The banner is for the CommonJS packages among them, which require Node's own modules.
npx esbuild check=bench/gpu/check.ts bench=bench/gpu/bench.ts dist/src/engine/onnx/worker=src/engine/onnx/worker.ts \
  dist/src/engine/onnx/devices/proof/main=src/engine/onnx/devices/proof/main.ts \
  --bundle --platform=node --format=esm --external:koffi --log-level=warning --outdir="$root" \
  --banner:js='const require = process.getBuiltinModule("module").createRequire(import.meta.url);'

# What cannot be bundled: data and native code. The CUDA provider is left out, since it alone is over the limit.
arch=$(node -p process.arch)
cp -RL --parents package.json NOTICE config models/demo src/engine/onnx/kernels/c \
  node_modules/koffi "node_modules/@koromix/koffi-linux-$arch" \
  node_modules/onnxruntime-node/{package.json,"bin/napi-v6/linux/$arch/libonnxruntime.so.1"} "$root"
cp "$(node -p process.execPath)" "$root/node"

for name in check bench; do
  printf '#!/bin/sh\nhere=$(dirname "$0")\nORT_DISABLE_TELEMETRY=1 exec "$here/node" "$here/%s.js" "$@"\n' "$name" >"$root/$name"
  chmod +x "$root/$name"
done

tar -c -C "$stage" gpu-check | xz -3 -T0 >"$archive"
bytes=$(stat -c %s "$archive")
echo "$archive: $((bytes / 1024 / 1024)) MiB"
[ "$bytes" -lt "$limit_bytes" ] || { echo "That is over the limit of 60 MiB." >&2; exit 1; }
