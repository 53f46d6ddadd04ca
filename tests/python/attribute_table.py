"""Writes src/passes/attributes.def from the onnx package's operator schemas.

python tests/python/attribute_table.py
"""

import textwrap
from collections import defaultdict
from pathlib import Path

import onnx

TABLE = Path(__file__).resolve().parents[2] / "src" / "passes" / "attributes.def"
OLDEST_OPSET = 7
KINDS = {"FLOAT", "INT", "STRING", "TENSOR", "FLOATS", "INTS"}


def attributes():
    """For each name, kind and the opset that dropped it (or 0), the operators that have it."""
    versions = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            versions[schema.name].append(schema)
    rows = defaultdict(list)
    for op, schemas in sorted(versions.items()):
        schemas.sort(key=lambda schema: schema.since_version)
        ends = [schema.since_version for schema in schemas[1:]] + [0]
        last_seen = {
            (name, attribute.type.name if attribute.type.name in KINDS else "OPAQUE"): end
            for schema, end in zip(schemas, ends, strict=True)
            for name, attribute in schema.attributes.items()
        }
        kept = [(*key, end) for key, end in last_seen.items() if not 0 < end <= OLDEST_OPSET]
        for row in kept or [("", "OPAQUE", 0)]:
            rows[row].append(op)
    return rows


def render():
    lines = [
        "/*",
        f" * The attributes of ONNX's operators, up to opset {onnx.defs.onnx_opset_version()}:"
        " name, kind, the opset that dropped it",
        " * or 0, and the operators that have it. The first row is of those that have none.",
        " * tests/python/attribute_table.py writes this file.",
        " */",
    ]
    for (name, kind, end), ops in sorted(attributes().items()):
        start = f'{{"{name}", TW_ATTR_{kind}, {end},'
        words = '"\n "'.join(textwrap.wrap(" ".join(ops), 94, drop_whitespace=False))
        row = f'{start} "{words}"}},'
        lines.append(row if len(row) <= 100 else f'{start}\n "{words}"}},')
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(render())
