"""The wheel, in a clean virtual environment outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
USE = """
import numpy as np, opdiff
x = np.linspace(-1, 1, 60, dtype="f4").reshape(3, 4, 5)
opdiff.assert_matches(np.maximum(x, 0), "model.onnx", x)
assert not opdiff.check(np.abs, "model.onnx", x)
np.save("x.npy", x), np.save("y.npy", np.maximum(x, 0))
print(open("/proc/self/maps").read())
"""


def run(folder: Path, *command: object, **variables: str) -> subprocess.CompletedProcess[str]:
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "CXX", "CONDA_PREFIX")}
    return subprocess.run(
        [*map(str, command)], cwd=folder, env=kept | variables, capture_output=True, text=True
    )


def used(folder: Path, package: str, **variables: str) -> str:
    """Installs the package, tries it, and gives the files that it loaded."""
    model = next(ROOT.glob("build/data/**/test_relu/model.onnx"))
    (folder / "model.onnx").write_bytes(model.read_bytes())
    install = run(folder, "venv/bin/pip", "install", package, **variables)
    assert install.returncode == 0, install.stderr
    use = run(folder, "venv/bin/python", "-c", USE)
    assert use.returncode == 0, use.stderr
    for words in (
        "--backends cpu --filter relu/*",
        "judge model.onnx --input x.npy --output y.npy",
    ):
        command = run(folder, "venv/bin/opdiff", *words.split())
        assert command.returncode == 0 and "pass" in command.stdout, command.stderr
    return use.stdout


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    return tmp_path


def test_the_wheel_brings_its_own_libraries(folder: Path) -> None:
    subprocess.run([ROOT / "run", "wheel"], check=True)
    (wheel,) = ROOT.glob("build/wheel/*.whl")
    assert "cp312-abi3-manylinux" in wheel.name
    assert str(ROOT / "build/env") not in used(folder, str(wheel))


def test_pip_builds_it_from_git_given_the_libraries(folder: Path) -> None:
    url, env = f"git+file://{ROOT}", ROOT / "build/env"
    compiler = {"CXX": str(env / "bin/x86_64-conda-linux-gnu-g++")}
    without = run(folder, "venv/bin/pip", "install", url, **compiler)
    assert without.returncode != 0 and "environment.yml" in without.stdout + without.stderr
    used(folder, url, CONDA_PREFIX=str(env), LDFLAGS=f"-Wl,-rpath-link,{env}/lib", **compiler)
