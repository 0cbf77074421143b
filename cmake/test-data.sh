#!/usr/bin/env bash
# test-data.sh FOLDER [slow]   fetches the outside test sets that FOLDER lacks
set -euo pipefail
mkdir -p "$1"
cd "$1"

install() {
  local tool
  tool=$(command -v micromamba || command -v mamba || command -v conda)
  rm -rf "$1"
  "$tool" create --yes --quiet --override-channels --channel conda-forge --prefix "$PWD/$1" "${@:2}"
}

if [ ! -e onnx_node_tests ]; then
  echo "run: installing ONNX's node tests"
  install onnx --no-deps onnx=1.22
  ln -sfn "$(find onnx -path '*/onnx/backend/test/data/node' -print -quit)" onnx_node_tests
fi

if [ "${2:-}" = slow ] && [ ! -e all-MiniLM-L6-v2/onnx/model.onnx ]; then
  echo "run: downloading all-MiniLM-L6-v2, 90 MB"
  install hub huggingface_hub
  hub/bin/hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir all-MiniLM-L6-v2
fi
