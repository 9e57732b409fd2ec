"""wikiextractor with links: INPUT OUT CORES. Templates are off, which saves a pass."""

import os
import sys
from pathlib import Path

source, out, cores = sys.argv[1:]
(dump,) = Path(source).iterdir()
program = Path(sys.executable).with_name("wikiextractor")
options = ["--json", "--links", "--no-templates", "--quiet", "--bytes", "100M"]
os.execv(program, [program, dump, *options, "--processes", cores, "--output", f"{out}/kept"])
