"""Holds src/ to the layout of docs/architecture.md: include order, type names, one of each."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A folder may include those before it in its own list, and all of the lists that it rests on.
SHARED = ["base", "machine", "program", "toolchain"]
MAKING = [
    "graph",
    "onnx",
    "passes",
    "data",
    "quant",
    "fixed",
    "lower",
    "ops",
    "language",
    "compile",
]
RUNNING = ["sim", "runtime"]
USING = ["report", "job", "study"]
ORDERS = [SHARED + MAKING, SHARED + RUNNING, SHARED + MAKING + RUNNING + USING, ["base", "cli"]]

INCLUDE = re.compile(r'^#include "(\w+)/[^"]*"', re.MULTILINE)
ATTRIBUTE = re.compile(r"\s*__attribute__\(\(.*\)\)")
# A tag with its body, or a typedef that does more than name a tag.
TYPE_DEFINITION = re.compile(
    r"^(?:typedef )?(?:struct|union|enum) (\w+) \{"
    r"|^typedef (?!struct|union|enum)[^;(]*?(?:(\w+);|\(\*(\w+)\))",
    re.MULTILINE,
)
# What base/ does for everyone, and the function to call.
BASE_ONLY = {r"\bjson_load\w*\(": "tw_json_parse", r"\bposix_spawnp?\(": "tw_spawn"}


def sources(folder: str) -> Iterator[tuple[Path, str]]:
    for path in sorted((ROOT / folder).rglob("*.[ch]")):
        yield path.relative_to(ROOT), path.read_text(encoding="utf-8")


def include_faults() -> Iterator[str]:
    for path, text in sources("src"):
        folder = path.parts[1]
        order = next((order for order in ORDERS if folder in order), None)
        if order is None:
            yield f"{path}: src/{folder} has no place in the order of scripts/check_layout.py"
            continue
        allowed = order[: order.index(folder) + 1]
        for include in INCLUDE.finditer(text):
            if include[1] not in allowed:
                yield f"{path}: {folder}/ must not know {include[1]}/: {include[0]}"


def type_name_faults() -> Iterator[str]:
    places = defaultdict(list)
    for path, text in [*sources("include"), *sources("src")]:
        for groups in TYPE_DEFINITION.findall(ATTRIBUTE.sub("", text)):
            places["".join(groups)].append(str(path))
    for name, paths in places.items():
        if len(paths) > 1:
            yield f"the type {name} is defined more than once: {', '.join(paths)}"


def second_mechanism_faults() -> Iterator[str]:
    for path, text in sources("src"):
        for call, shared in BASE_ONLY.items():
            if path.parts[1] != "base" and re.search(call, text):
                yield f"{path}: use {shared} from base/"


if __name__ == "__main__":
    faults = [*include_faults(), *type_name_faults(), *second_mechanism_faults()]
    sys.exit("\n".join(faults) if faults else 0)
