#!/usr/bin/env bash
# test-data.sh FOLDER [slow]   fetches the outside test sets that FOLDER lacks
set -euo pipefail
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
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

if [ "${2:-}" = slow ] && [ ! -e exported/minilm_int8.onnx ]; then
  echo "run: exporting four models to ONNX, 1.2 GB"
  ../python/bin/python -m venv --system-site-packages exporter
  exporter/bin/pip install --quiet onnx 'onnxruntime==1.24.*' transformers
  mkdir -p exported
  (cd exported && ../exporter/bin/python "$source/tests/runtimes/export_models.py")
fi

# It shows NVRTC's miscompile without a GPU.
if [ -e ../lib/opdiff/cuda.so ] && [ ! -e nvdisasm/bin/nvdisasm ]; then
  install nvdisasm cuda-nvdisasm
fi
