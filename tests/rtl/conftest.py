"""Where the tools are. Models stay in the build folder, so only a changed one is built again."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", ROOT / "build")).resolve()
RTL = ROOT / "rtl"
VERILATOR = os.environ.get("TILEWRIGHT_VERILATOR") or "verilator"

os.environ["TILEWRIGHT_BUILD"] = str(BUILD)
os.environ.setdefault("TILEWRIGHT_CACHE", str(BUILD / "cache"))
