#!/usr/bin/env bash
# Leaves one self-contained wheel in build/wheel. `./run wheel` has made the environments.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
env=$PWD/build/env
work=$PWD/build/wheel-work
python=$PWD/build/python/bin/python
export PATH=$env/bin:$PWD/build/python/bin:$PATH

rm -rf "$work"/{raw,repaired,unpacked}
CONDA_PREFIX=$env CXX=$env/bin/x86_64-conda-linux-gnu-g++ CMAKE_CXX_COMPILER_LAUNCHER=ccache \
  LDFLAGS=-Wl,-rpath-link,$env/lib CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
  "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/raw" \
  --config-settings "build-dir=$work/cmake" .

# auditwheel expects the system's C++ runtime, and conda-forge's libraries need a newer one than
# most systems have. So that is added afterwards, under a name of its own.
# conda's start-up files mark a program with each instruction set that they can choose at run time.
LD_LIBRARY_PATH=$env/lib "$python" -m auditwheel repair --exclude libstdc++.so.6 \
  --disable-isa-ext-check --wheel-dir "$work/repaired" "$work"/raw/*.whl 2>&1 | sed '/^INFO/d' >&2
"$python" -m wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl >&2
tree=$(echo "$work"/unpacked/*)
runtime=$tree/opdiff.libs/libstdc++-opdiff.so.6
cp "$env/lib/libstdc++.so.6" "$runtime"
x86_64-conda-linux-gnu-strip "$runtime"
patchelf --set-soname "${runtime##*/}" "$runtime"
# Its symbols get names of their own too. NumPy loads the system's runtime, and two that share
# names mix up their locales.
x86_64-conda-linux-gnu-nm --dynamic --defined-only --without-symbol-versions "$runtime" |
  awk '$2 != "A" { print $3, "opdiff" $3 }' | sort -u > "$work/symbols"
find "$tree" -type f \( -name '*.so*' -o -name runner \) | while read -r file; do
  patchelf --replace-needed libstdc++.so.6 "${runtime##*/}" "$file"
  patchelf --rename-dynamic-symbols "$work/symbols" "$file"
  folders=$(realpath --relative-to "${file%/*}" "$tree/opdiff.libs" "$tree/opdiff/lib")
  patchelf --force-rpath --set-rpath "$(sed 's|^|$ORIGIN/|' <<< "$folders" | paste -sd:)" "$file"
done

# auditwheel's tag asks the system for that runtime still. All that the wheel needs of it is glibc,
# and the libgcc of GCC 12, which manylinux promises from 2.35.
glibc=$(find "$tree" -type f \( -name '*.so*' -o -name runner \) -exec x86_64-conda-linux-gnu-objdump -p {} + |
  sed -n 's/.* GLIBC_2\.\([0-9]*\).*/\1/p' | sort -n | tail -1)
tag=cp312-abi3-manylinux_2_$((glibc > 35 ? glibc : 35))_x86_64
sed -i "/^Tag:/d; /^Root-Is-Purelib/a Tag: $tag" "$tree"/*.dist-info/WHEEL
mkdir -p build/wheel
rm -f build/wheel/opdiff-*.whl
"$python" -m wheel pack --dest-dir build/wheel "$tree" >&2
ls build/wheel/*.whl
