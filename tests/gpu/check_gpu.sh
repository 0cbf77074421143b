#!/usr/bin/env bash
# check_gpu.sh CHECK_GPU: its own logic, around programs that only pretend to have a GPU.
set -euo pipefail
bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
mkdir "$bundle/bin"
cp "$1" "$bundle/check-gpu"
cat > "$bundle/bin/runner" << 'END'
#!/usr/bin/env bash
case "$*" in
  list*) echo "cuda: CUDA 13.0, cuDNN 9.14.0 (sm_$SM)" ;;
  *undeclared*) exit "$HAS_TF32" ;;
  *stray*) echo "all   $AFTER"; exit 1 ;;
esac
END
chmod +x "$bundle/bin/runner"
for program in opdiff_gpu_tests opdiff_gpu_findings compute-sanitizer; do
  ln -s "$(type -P true)" "$bundle/bin/$program"
done

exits() {
  local status=0
  SM=$2 HAS_TF32=$3 AFTER=$4 PATH=$bundle/bin:$PATH "$bundle/check-gpu" "$bundle/out" || status=$?
  [ "$status" = "$1" ]
}
exits 0 75 0 '1 pass, 1 FAIL'
exits 0 90 1 '1 pass, 1 FAIL'
exits 1 90 0 '1 pass, 1 FAIL'
exits 1 90 1 '2 FAIL'
exits 3 none 0 ''
