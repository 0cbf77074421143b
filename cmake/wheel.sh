#!/usr/bin/env bash
# Leaves one self-contained wheel in build/wheel. `./run wheel` has made the environments.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
env=$PWD/build/env
work=$PWD/build/wheel-work
python=$PWD/build/python/bin/python
export PATH=$env/bin:$PWD/build/python/bin:$PATH

# conda's start-up files mark a program with each instruction set that they can choose at run time.
repair() {
  "$python" -m auditwheel repair --disable-isa-ext-check "$@" "$work"/raw/*.whl 2>&1 | sed '/^INFO/d' >&2
}

rm -rf "$work"/{raw,repaired,unpacked}
CONDA_PREFIX=$env CXX=$env/bin/x86_64-conda-linux-gnu-g++ CMAKE_CXX_COMPILER_LAUNCHER=ccache \
  LDFLAGS=-Wl,-rpath-link,$env/lib CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
  "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/raw" \
  --config-settings "build-dir=$work/cmake" .

# auditwheel expects the system's C++ runtime, and conda-forge's libraries need a newer one than
# most systems have. So that is added afterwards, under a name of its own.
LD_LIBRARY_PATH=$env/lib repair --exclude libstdc++.so.6 --wheel-dir "$work/repaired"
"$python" -m wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl >&2
tree=$(echo "$work"/unpacked/*)
runtime=$tree/opdiff.libs/libstdc++-opdiff.so.6
cp "$env/lib/libstdc++.so.6" "$runtime"
x86_64-conda-linux-gnu-strip "$runtime"
patchelf --set-soname "${runtime##*/}" "$runtime"
find "$tree" -type f \( -name '*.so*' -o -name runner \) | while read -r file; do
  patchelf --replace-needed libstdc++.so.6 "${runtime##*/}" "$file"
  folders=$(realpath --relative-to "${file%/*}" "$tree/opdiff.libs" "$tree/opdiff/lib")
  patchelf --force-rpath --set-rpath "$(sed 's|^|$ORIGIN/|' <<< "$folders" | paste -sd:)" "$file"
done

# Now that it needs less of the system, it gets the tag of an older one.
sed -i '/^Tag:/d; /^Root-Is-Purelib/a Tag: cp312-abi3-linux_x86_64' "$tree"/*.dist-info/WHEEL
rm -f "$work"/raw/*.whl build/wheel/opdiff-*.whl
"$python" -m wheel pack --dest-dir "$work/raw" "$tree" >&2
repair --wheel-dir build/wheel
ls build/wheel/*.whl
