#!/usr/bin/env bash
# oclgrind.sh RUNNER: each kind of kernel at small sizes, on a simulator that sees races and stray
# accesses, which a CPU device hides.
set -euo pipefail
command -v oclgrind > /dev/null || { echo "Oclgrind is not installed"; exit 77; }
log=$(mktemp)
trap 'rm -f "$log"' EXIT

filters=()
for glob in '{add,gelu,select,cast}/*/4x1x19/*' 'sum/*/7x257/*' '{max,prod,cumsum,softmax}/*/4x1x19/*' \
  'gather/*/9x5x3,*' 'scatter_add/*/5x33,*' 'transpose/*/2x3x5x7/*' 'gemm/i8/*' 'max_pool/*/2x16x5x8/*/grad'; do
  ops=${glob%%/*}
  for op in $(tr '{},' ' ' <<< "$ops"); do filters+=(--filter "$op/${glob#*/}"); done
done

status=0
oclgrind --data-races --check-api "$1" --backends opencl --jobs 1 "${filters[@]}" > "$log" 2>&1 || status=$?
tail -n 30 "$log"
grep -q '^opencl: Oclgrind' "$log" || { echo "it did not run on Oclgrind"; exit 1; }
if grep -iE -m 5 -A 12 'data race|invalid (read|write)|divergence|runtime error' "$log"; then exit 1; fi
exit $status
