#!/usr/bin/env bash
# clang-format and clang-tidy on all code, or on the files named. The build must be configured.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/build/env/bin

files=("$@")
[ $# -gt 0 ] || mapfile -t files < <(find core backends cases catch2 examples onnx runner tests -name '*.[ch]pp' | sort)
"$tools/clang-format" --dry-run --Werror "${files[@]}"

# A backend that this machine could not build has no command to check it with.
for file in "${files[@]}"; do
  if grep -qF "/$file\"" build/compile_commands.json; then echo "$file"; fi
done | xargs -r -P "$(nproc)" -n 1 "$tools/clang-tidy" -p build --quiet \
  --extra-arg=-Wno-missing-designated-field-initializers
