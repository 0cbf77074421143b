#!/usr/bin/env bash
# subproject.sh fetch|add build|configure COMPILER SOURCE CMAKE [CMAKE_ARGUMENT...]
# opdiff as a part of another project, which can find none of the libraries that it did not ask for.
set -euo pipefail
way=$1 step=$2 compiler=$3 source=$4 cmake=$5
shift 5
if ! command -v "$compiler" > /dev/null; then
  echo "there is no $compiler"
  [ -n "${CI:-}" ] && exit 1 || exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$source"/tests/embed/subproject/* "$source/tests/embed/mine/backend.hpp" .

if [ "$way" = fetch ]; then
  mkdir origin
  cp -r "$source"/{CMakeLists.txt,cmake,core,cases,backends,catch2} origin
  git -C origin init --quiet --initial-branch main
  git -C origin add .
  git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet -m test
  set -- "$@" -DOPDIFF_URL="file://$work/origin"
else
  ln -s "$source" opdiff
fi
for package in dnnl OpenCL CUDAToolkit Boost cereal ONNX Protobuf ZLIB MPI; do
  set -- "$@" -DCMAKE_DISABLE_FIND_PACKAGE_$package=ON
done
"$cmake" -S . -B build -DCMAKE_CXX_COMPILER="$compiler" "$@"
[ "$step" = build ] || exit 0

"$cmake" --build build --parallel "$(nproc)"
"$(dirname "$cmake")/ctest" --test-dir build --output-on-failure | tee log
grep -q 'tests passed.* out of 1$' log
"$cmake" --install build --prefix installed
[ ! -e installed ]
