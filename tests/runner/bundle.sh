#!/usr/bin/env bash
# bundle.sh CMAKE BUILD: a moved bundle runs, and takes no library from the build or its environment.
set -euo pipefail
"$1" --build "$2" --target bundle
moved=$(mktemp -d)
trap 'rm -rf "$moved"' EXIT
cp -r "$2/bundle/." "$moved"
env -i "$moved/bin/runner" --backends cpu --filter 'exp/f32/*/dense'
if ldd "$moved/bin/runner" "$moved"/lib/opdiff/*.so | grep -vE 'lib(cu|nv)' | grep -F -e "$2/" -e 'not found'; then
  echo "the bundle lacks the libraries above"
  exit 1
fi
if [ -e "$moved/lib/opdiff/opencl.so" ]; then
  OCL_ICD_DEBUG=7 "$moved/bin/runner" list backends --backends opencl > "$moved/log" 2>&1
  grep -F "'/etc/OpenCL/vendors'" "$moved/log"
fi
