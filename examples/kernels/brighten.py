"""A kernel that gives a wrong pixel. With a port as its argument, this waits there for gdb."""

import os
import sys
from pathlib import Path

import numpy as np

import tilewright

config = tilewright.DeviceConfiguration(random_init=True)
if len(sys.argv) > 1:
    config.gdb = int(sys.argv[1])
device = tilewright.DeviceManager().get_device(config)
source = os.path.relpath(Path(__file__).with_suffix(".c"))
device.load_kernel(tilewright.build_kernel(source, product="QC-N", flags=["-O0"]))

y, x = np.mgrid[:16, :16]
image = (130 - 6 * (abs(y - 10) + abs(x - 5))).astype(np.uint8)
output = device.allocate(image.shape, np.uint8)
device.run_kernel("brighten", [device.allocate_and_copy_ndarray(image), output])

result = device.copy_ndarray_from_device(output, image.shape, np.uint8)
expected = np.minimum(2 * image.astype(int), 255)
for row, column in np.argwhere(result != expected):
    print(f"pixel [{row}][{column}] is {result[row, column]}, not {expected[row, column]}")
print(f"{np.count_nonzero(result == expected)} of {result.size} pixels are right.")
