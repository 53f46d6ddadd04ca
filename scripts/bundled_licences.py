"""Gives each library that a wheel bundles the licence texts of the system package it came from."""

import re
import shutil
import subprocess
import sys
from pathlib import Path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def linked_libraries(binary: Path) -> dict[str, Path]:
    """The real files of all that it loads, by their names."""
    paths = [Path(path).resolve() for path in re.findall(r"=> (/.*) \(", output_of("ldd", binary))]
    return {path.name: path for path in paths}


def licence_files(library: Path) -> list[Path]:
    if shutil.which("dpkg"):
        # Debian knows some files under /lib, which is a link into /usr.
        pattern = "*" + str(library).removeprefix("/usr")
        package = output_of("dpkg", "--search", pattern).partition(":")[0]
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.is_file():
            return []
        # A notice refers to the common licences, and does not quote them.
        named = re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", notice.read_text("utf-8"))
        return [notice, *(Path(path) for path in sorted(set(named)) if Path(path).is_file())]
    if shutil.which("rpm"):
        listed = output_of("rpm", "--query", "--licensefiles", "--file", library).splitlines()
        return [Path(path) for path in listed if Path(path).is_file()]
    return []


def add(wheel: Path, originals: dict[str, Path]) -> None:
    """`wheel` is unpacked, and `originals` are the linked_libraries from before it was repaired."""
    (information,) = wheel.glob("*.dist-info")
    for bundled in sorted(wheel.glob("*.libs/*")):
        name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)  # auditwheel adds a hash
        files = licence_files(originals[name])
        if not files:
            print(f"Found no licence for {name}: do not pass this wheel on.", file=sys.stderr)
        for file in files:
            folder = information / "licenses" / "bundled" / name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
