#!/usr/bin/env bash
# Lints all code, or the C++ files named. The build must be configured.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tools=$PWD/build/env/bin

files=("$@")
[ $# -gt 0 ] || mapfile -t files < <(find bench core backends cases catch2 examples python runner tests -name '*.[ch]pp' | sort)
"$tools/clang-format" --dry-run --Werror "${files[@]}"

if [ $# -eq 0 ]; then
  "$tools/ruff" check --no-cache bench examples python tests
  # PyTorch's own types would take minutes to read, and its dispatch hooks have none.
  "$tools/mypy" --strict --ignore-missing-imports --allow-subclassing-any --allow-untyped-decorators \
    --cache-dir build/mypy bench examples/triton examples/python_backend python/opdiff
fi

# A file is checked in the unit that compiles it. A backend that this machine could not build has none.
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json | sort -u | while read -r unit; do
  if grep -qFf <(printf '/%s"\n' "${files[@]}") <(echo "$unit\"") "$unit"; then echo "$unit"; fi
done | xargs -r -d '\n' -P "$(nproc)" -n 1 "$tools/clang-tidy" -p build --quiet \
  --extra-arg=-Wno-missing-designated-field-initializers
