"""What the native library runs: MODEL.tflite OUT.onnx [--keep-unknown]."""

import sys
from pathlib import Path

from ..errors import Error, UnsupportedError
from . import to_onnx

# As in src/onnx/tflite.c.
INVALID, UNSUPPORTED = 2, 3

try:
    model = to_onnx(sys.argv[1], keep_unknown="--keep-unknown" in sys.argv[3:])
except Error as error:
    print(error, file=sys.stderr)
    sys.exit(UNSUPPORTED if isinstance(error, UnsupportedError) else INVALID)
Path(sys.argv[2]).write_bytes(model.SerializeToString())
