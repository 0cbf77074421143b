#!/usr/bin/env bash
# Lints all code, or the C++ files named. The build must be configured.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/build/env/bin

files=("$@")
[ $# -gt 0 ] || mapfile -t files < <(find arrays bench core backends cases catch2 examples onnx runner tests -name '*.[ch]pp' | sort)
"$tools/clang-format" --dry-run --Werror "${files[@]}"

if [ $# -eq 0 ]; then
  "$tools/ruff" check --no-cache bench tests
  "$tools/mypy" --strict --ignore-missing-imports --cache-dir build/mypy bench
fi

# A backend that this machine could not build has no command to check it with.
for file in "${files[@]}"; do
  if grep -qF "/$file\"" build/compile_commands.json; then echo "$file"; fi
done | xargs -r -P "$(nproc)" -n 1 "$tools/clang-tidy" -p build --quiet \
  --extra-arg=-Wno-missing-designated-field-initializers
