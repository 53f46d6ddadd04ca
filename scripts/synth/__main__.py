"""The steps of `make synth`, and the quick check of `make test-synth`."""

from __future__ import annotations

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import activity, figures, gates, recording, sram, timing
from .blocks import BLOCKS, WIRING, Block
from .buffers import add_buffers
from .design import Design, ToolError, elaborate, with_latches_inferred
from .liberty import read_library


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("synth", description=__doc__)
    add = parser.add_argument
    add("--rtl", type=Path, default=Path("rtl"))
    add("--work", type=Path, required=True, help="the folder for netlists, logs and results")
    add("--liberty", type=Path, nargs="+", help="files or folders; without any, only check")
    add("--blocks", nargs="+", choices=[block.name for block in BLOCKS], metavar="BLOCK")
    add("--tilewright", type=Path, help="with this and all blocks, measure energy too")
    add("--jobs", type=int, default=1, help="blocks to map at once")
    add("--process", default="ASAP7", help="the name that reports give")
    add("network", nargs="*", help="after --: the model to run, and flags for its inputs")
    arguments = parser.parse_args()
    if not re.fullmatch(r"[\w .,+-]+", arguments.process):
        parser.error("--process: expected letters, digits, spaces and . , + -")
    return arguments


def say(text: str) -> None:
    print(text, flush=True)


def liberty_files(given: list[Path]) -> list[Path]:
    files = [f for p in given for f in (sorted(p.glob("*.lib*")) if p.is_dir() else [p])]
    if not files:
        raise ValueError(f"there are no Liberty files in {given[0]}")
    return files


def check(rtl: Path, blocks: list[Block], work: Path) -> None:
    design = elaborate(with_latches_inferred(rtl, work), work)
    for block in blocks:
        gates.check_block(design, block, work)
    say(f"{len(blocks)} blocks have no latches")


def synthesize(arguments: argparse.Namespace, design: Design, blocks: list[Block]) -> None:
    work = arguments.work
    library = read_library(liberty_files(arguments.liberty))
    gates.prepare(library, work)

    def map_block(block: Block) -> gates.Netlist:
        say(f"mapping {block.name}")
        netlist = gates.map_block(design, block, work)
        add_buffers(netlist, library)
        return netlist

    with ThreadPoolExecutor(arguments.jobs) as pool:
        netlists = dict(zip(blocks, pool.map(map_block, blocks), strict=True))
    say("timing")
    joined = {block.name: netlist for block, netlist in netlists.items()}
    if not arguments.blocks:
        joined[WIRING.name] = gates.map_block(design, WIRING, work)
    paths = timing.critical_paths(joined, library, work)
    ghz = min(path.ghz for path in paths.values())
    results = [figures.block_table(netlists, paths, library), f"The slowest reaches {ghz:.2f} GHz."]

    if arguments.tilewright and not arguments.blocks:
        say("running the network on the RTL")
        log = recording.record(design, arguments.rtl, arguments.tilewright, arguments.network, work)
        say("replaying it on the gates")
        counted = activity.replay(netlists, library, list(recording.signals_of(design)), log)
        results.append(figures.activity_table(counted))
        say("running CACTI")
        macros = sram.macros(library.volts, work)
        text = figures.header(arguments.process, ghz, design, netlists, library, counted, macros)
        (work / "silicon_figures.h").write_text(text)
    (work / "results.md").write_text("\n\n".join(results) + "\n")
    say("\n" + "\n\n".join(results))


def main() -> int:
    arguments = parse_arguments()
    arguments.work = arguments.work.resolve()
    blocks = [block for block in BLOCKS if block.name in (arguments.blocks or [block.name])]
    try:
        arguments.work.mkdir(parents=True, exist_ok=True)
        check(arguments.rtl, blocks, arguments.work)
        if arguments.liberty:
            synthesize(arguments, elaborate(arguments.rtl, arguments.work), blocks)
    except (OSError, ToolError, ValueError) as error:
        print(f"synth: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
