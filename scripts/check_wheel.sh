#!/bin/sh
# Installs tilewright into an empty virtual environment, and runs the demo network there through
# the command and through Python: outside the checkout, with no compiler on PATH.
#
# usage: check_wheel.sh [WHEEL | git+file://URL]     without either, builds a wheel from the checkout
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "${1:-$root}"
cp -r "$root/examples/digits" "$work"
cd "$work"
alone() { env -i PATH=/nonexistent HOME="$work" "$@"; }

alone venv/bin/tilewright run digits/digits.onnx --calibrate digits/calibration.npy \
    --input digits/samples/7.png --product QC-N --check --out run >/dev/null
alone venv/bin/python - <<'PYTHON'
import numpy as np
import tilewright as tw

model = tw.quantize_onnx_model("digits/digits.onnx", np.load("digits/calibration.npy"), True)
job = tw.Job(model.model_path, tw.HWConfig(product="QC-N"), validate_iss=True)
image = tw.ModelHelper(size=(8, 8), channels=1).load_image("digits/samples/7.png")
(logits,) = job.run_inference_harness(image).values()
assert logits.argmax() == 7 and np.array_equal(logits, np.load("run/output0.npy"))
job.plot_run_statistics()
PYTHON

# Only what every Linux system has may come from outside the environment.
for file in venv/lib/*/site-packages/tilewright/native/*tilewright*; do
    if ldd "$file" | grep '=>' | grep -v "$work" |
        grep -Ev 'lib(c|m|dl|rt|z|pthread|gcc_s)\.so'; then
        echo "$file needs the libraries above, which the wheel does not carry" >&2
        exit 1
    fi
done
for library in venv/lib/*/site-packages/tilewright.libs/*; do
    name=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
    if ! ls venv/lib/*/site-packages/tilewright-*.dist-info/licenses/bundled/"$name"/* >/dev/null; then
        echo "the wheel carries $name without its licence" >&2
        exit 1
    fi
done
echo "The installed package ran the demo network."
