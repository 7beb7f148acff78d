"""Writes `environments/NAME.txt`, the exact version of every package that `environments/NAME.in` brings."""

import json
import sys
import tempfile
from pathlib import Path

from tests.stack.programs import ENVIRONMENTS, run


def write_pins(names):
    """Resolve the named environments again, or all of them."""
    with tempfile.TemporaryDirectory() as directory:
        run(sys.executable, "-m", "venv", directory)
        pip = [Path(directory, "bin/python"), "-m", "pip", "install", "--quiet"]
        # The pip that Python 3.11 bundles cannot resolve the BigQuery emulator's pre-releases.
        run(*pip, "--upgrade", "pip")
        for name in names or sorted(file.stem for file in ENVIRONMENTS.glob("*.in")):
            wanted = ENVIRONMENTS / f"{name}.in"
            report = json.loads(run(*pip, "--dry-run", "--ignore-installed", "--report=-", "--requirement", wanted))
            pins = ["{name}=={version}\n".format_map(package["metadata"]) for package in report["install"]]
            heading = f"# Written from {wanted.name} by 'make side-pins'.\n"
            wanted.with_suffix(".txt").write_text(heading + "".join(sorted(pins, key=str.lower)))
            print(f"{name}: {len(pins)} packages", flush=True)
