#!/usr/bin/env bash
# package.sh SOURCE BUILD CMAKE GTEST_DIR [CMAKE_ARGUMENT...]
# An install is moved, and then used as a new user would: by opdiff_ROOT, with their own compiler.
set -euo pipefail
source=$1 build=$2 cmake=$3 gtest=$4
shift 4
arguments=("$@")
tools=$(dirname "$cmake")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
refuse() { if grep "${@:2}"; then echo "$1"; exit 1; fi; }

"$cmake" --install "$build" --prefix first > /dev/null
mv first "moved prefix"
prefix="$work/moved prefix"
"$tools/cpack" --config "$build/CPackConfig.cmake" -B archive > /dev/null
diff <(cd "$prefix" && find . ! -type d | cut -d/ -f2- | sort) \
  <(tar -tf archive/opdiff-*.tar.gz | grep -v '/$' | cut -d/ -f2- | sort)
diff <(ls "$build/lib/opdiff") <(ls "$prefix/lib/opdiff")

# The runner is found on the PATH, and has the backends that it had before.
bare() { env -i HOME="${HOME:-$work}" PATH="$prefix/bin:/usr/bin:/bin" "$@"; }
diff <(bare runner list backends | cut -d: -f1,2) <(bare "$build/bin/runner" list backends | cut -d: -f1,2)
bare runner --jobs 1 --filter 'log/f32/*/near_one/dense'
bare LD_DEBUG=files runner list backends > /dev/null 2> loaded
refuse "the runner loads a library or a module of the build" "init: $build/lib/" loaded

# Only opdiff's own names are exported, and no public header needs a third party's.
cd "$prefix"
nm -D --defined-only -j lib/libopdiff_core.so > "$work/names"
grep -q 'opdiff6Kernel5check' "$work/names"
refuse "these are not opdiff's" -v '^_Z[A-Z]*6opdiff' "$work/names"
nm -C --defined-only bin/runner lib/opdiff/*.so | refuse "the runner or a module has ops of its own" 'opdiff::\(find_op\|all_ops\)'
grep '#include' include/opdiff/*.hpp |
  refuse "these are a third party's" -vE '<[a-z_]+>|"opdiff/\w+\.hpp"|catch2\.hpp:#include <catch2/'
cd "$work"

make_project() {
  "$cmake" -S "$source/$1" -B "$2" -Dopdiff_ROOT="$prefix" "${arguments[@]}" "${@:3}" > /dev/null
  "$cmake" --build "$2" --parallel "$(nproc)"
}

make_project examples/own_kernel own_kernel
bare own_kernel/softmax_test --rng-seed 1
make_project examples/own_kernel own_kernel -DTAIL_BUG=ON
if bare own_kernel/softmax_test > failure; then exit 1; fi
grep -A5 -m1 'FAIL  softmax_rows/f32/8x33/normal/dense' failure
grep -qE 'test cases: +3 \|.* 3 failed' failure

make_project examples/flex16 flex16 -DCMAKE_CXX_FLAGS=-O1
bare "$tools/ctest" --test-dir flex16 --output-on-failure --no-tests=error

make_project tests/embed/consumer consumer -DGTest_DIR="$gtest" -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON
bare consumer/consumer
