"""Images and NumPy files as people have them, against what Pillow and NumPy read from them."""

import io
import json

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

from tilewright import InputError, ModelHelper, UnsupportedError

WIDTH, HEIGHT = 48, 32


def photo(width=WIDTH, height=HEIGHT):
    """Smooth colours with no symmetry."""
    corners = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BICUBIC)


def planes(image):
    return np.atleast_3d(np.asarray(image, "f")).transpose(2, 0, 1)[None]


def levels(path, size=(WIDTH, HEIGHT), **options):
    return ModelHelper(size, **options).load_image(path) * 255


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0.01),
        ("grey.png", "L", {}, 0.01),
        ("grey and alpha.png", "LA", {}, 0.01),
        ("rgba.PNG", "RGBA", {}, 0.01),
        ("palette.png", "P", {}, 0.01),
        ("one_bit.png", "1", {}, 0.01),
        ("a.bmp", "RGB", {}, 0.01),
        ("a.gif", "P", {}, 0.01),
        ("a.tga", "RGB", {}, 0.01),
        ("a.ppm", "RGB", {}, 0.01),
        ("a.pgm", "L", {}, 0.01),
        ("été.JPG", "RGB", {}, 3),
        ("progressive.jpeg", "RGB", {"progressive": True}, 3),
        ("grey.jpg", "L", {}, 3),
        ("cmyk.jpg", "CMYK", {}, 3),
        ("really_png.jpg", "RGB", {"format": "PNG"}, 0.01),
    ],
)
def test_kinds_of_image(tmp_path, name, mode, options, tolerance):
    image = photo().convert(mode)
    if "A" in mode:
        image.putalpha(100)
    image.save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as saved:
        expected = planes(saved.convert("RGB"))
    np.testing.assert_allclose(levels(tmp_path / name), expected, atol=tolerance + 0.01)


def test_a_16_bit_image_keeps_its_low_bits(tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (HEIGHT, WIDTH), np.uint16)
    Image.fromarray(values).save(tmp_path / "deep.png")
    np.testing.assert_allclose(
        levels(tmp_path / "deep.png", channels=1)[0, 0] * 257, values, atol=1
    )


def test_colour_for_a_grey_model(tmp_path):
    photo().save(tmp_path / "a.png")
    expected = planes(photo().convert("L"))
    np.testing.assert_allclose(levels(tmp_path / "a.png", channels=1), expected, atol=2)


def with_segment_first(data, marker, payload):
    return (
        data[:2]
        + bytes([0xFF, marker])
        + (len(payload) + 2).to_bytes(2, "big")
        + payload
        + data[2:]
    )


def with_exif_last(data):
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    return data[:start] + data[end:-12] + data[start:end] + data[-12:]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a.jpg", bytes),
        ("comment.jpg", lambda data: with_segment_first(data, 0xFE, b"a comment")),
        ("xmp.jpg", lambda data: with_segment_first(data, 0xE1, b"http://ns.adobe.com/xap/1.0/\0")),
        ("a.png", bytes),
        ("exif_last.png", with_exif_last),
    ],
)
def test_a_photo_is_turned_upright(tmp_path, orientation, name, edit):
    exif, path = Image.Exif(), tmp_path / name
    exif[0x0112] = orientation
    photo().save(path, exif=exif)
    with Image.open(path) as saved:
        upright = ImageOps.exif_transpose(saved)
    path.write_bytes(edit(path.read_bytes()))
    np.testing.assert_allclose(levels(path, upright.size), planes(upright), atol=3.1)


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (256, 256), (97, 61)])
def test_torchvisions_resize_and_crop(tmp_path, size):
    fine = np.random.default_rng(0).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    image = Image.fromarray(fine).resize(size, Image.Resampling.BICUBIC)
    image.save(tmp_path / "a.png")
    width, height = (int(256 * side / min(size)) for side in size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    expected = planes(resized.crop((left, top, left + 224, top + 224)))
    np.testing.assert_allclose(levels(tmp_path / "a.png", 224, fit="crop:256"), expected, atol=1.1)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ("crop:16", "makes it 24x16, which does not cover"),
        ("crop:", "crop:256"),
        ("crop:9x", "not"),
    ],
)
def test_a_crop_that_cannot_be_made(tmp_path, fit, message):
    photo().save(tmp_path / "a.png")
    with pytest.raises(InputError, match=message):
        levels(tmp_path / "a.png", fit=fit)


@pytest.mark.parametrize("size", [(192, 64), (48, 128), (12, 16)], ids=["wide", "tall", "small"])
@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox"])
def test_fits(tmp_path, size, fit):
    image, target, bilinear = photo(*size), (WIDTH, HEIGHT), Image.Resampling.BILINEAR
    image.save(tmp_path / "a.png")
    expected = {
        "stretch": image.resize(target, bilinear),
        "crop": ImageOps.fit(image, target, bilinear),
        "letterbox": ImageOps.pad(image, target, bilinear, (114, 114, 114)),
    }[fit]
    assert abs(levels(tmp_path / "a.png", fit=fit) - planes(expected)).mean() < 1


def test_shrinking_averages_fine_detail(tmp_path):
    stripes = np.tile(np.uint8([255, 0, 0]), (HEIGHT, WIDTH * 3))
    Image.fromarray(stripes).save(tmp_path / "a.png")
    np.testing.assert_allclose(levels(tmp_path / "a.png")[..., 1:-1], 85, atol=1)


@pytest.mark.parametrize("kept", [0, 5, 60, 300])
def test_a_damaged_image_is_named(tmp_path, kept):
    whole = io.BytesIO()
    photo().save(whole, "PNG")
    (tmp_path / "cut.png").write_bytes(whole.getvalue()[:kept])
    with pytest.raises(InputError, match="cut.png: damaged"):
        levels(tmp_path / "cut.png")


@pytest.mark.parametrize("lost", [30, 100, 400])
@pytest.mark.parametrize(
    ("name", "options"),
    [(f"a.{kind}", {}) for kind in ("jpg", "png", "bmp", "gif", "tga", "ppm")]
    + [("progressive.jpg", {"progressive": True}), ("runs.tga", {"compression": "tga_rle"})],
)
def test_a_truncated_image_is_refused(tmp_path, name, options, lost):
    path = tmp_path / name
    photo(2 * WIDTH, 2 * HEIGHT).save(path, **options)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=f"{name}: damaged.* truncated"):
        levels(path)


def test_a_pgm_must_have_the_usual_white(tmp_path):
    path = tmp_path / "a.pgm"
    path.write_bytes(b"P5\r\n# 255 \n2 2\n# made by hand\n255\n\x00\x05\x0a\x0f")
    np.testing.assert_allclose(levels(path, 2, channels=1).ravel(), [0, 5, 10, 15], atol=0.01)
    for white in 15, 2550, 65535:
        path.write_bytes(b"P5\n# 255 \n255 1\n%d\n" % white + bytes(510))
        with pytest.raises(UnsupportedError, match="maxval of 255"):
            levels(path)


def save_model(folder, **inputs):
    """A model that negates each input. An input is given as in "float[1,3]"."""
    ports = [f"{kind} {name}" for name, kind in inputs.items()]
    results = [f"float{kind[kind.index('[') :]} {name}_out" for name, kind in inputs.items()]
    body = [f"{n}_real = Cast<to=1>({n})  {n}_out = Neg({n}_real)" for n in inputs]
    text = f"m ({', '.join(ports)}) => ({', '.join(results)}) {{ {' '.join(body)} }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def read(tilewright, tmp_path):
    """What reaches each input in a run of the command."""

    def run(*flags, **inputs):
        tilewright("run", save_model(tmp_path, **inputs), "--out", tmp_path / "run", *flags)
        return [-np.load(tmp_path / "run" / f"output{k}.npy") for k in range(len(inputs))]

    return run


def test_images_that_are_left_out_are_named_once(tilewright, tmp_path):
    model, folder = save_model(tmp_path, x="float[1,3,8,8]"), tmp_path / "photos"
    folder.mkdir()
    for name in "b.webp", "c.TIFF":
        photo().save(folder / name)
    flags = "quantize", model, "--calibrate", folder, "-o", tmp_path / "q.onnx"
    assert "an image must be JPEG, PNG" in tilewright(*flags, status=2).stderr
    photo().save(folder / "a.png")
    (folder / "notes.txt").touch()
    assert tilewright(*flags).stderr.count("left out 2 of the images") == 1


@pytest.fixture
def calibrate(tilewright, tmp_path):
    """The range that each input gets from a folder, or else the refusal."""

    def run(source, *flags, status=0, **inputs):
        model, out = save_model(tmp_path, **inputs), tmp_path / "q.onnx"
        done = tilewright(
            "quantize", model, "--calibrate", source, "-o", out, *flags, status=status
        )
        if status:
            return done.stderr
        ranges = json.loads((tmp_path / "q.onnx.tranges").read_text())["ranges"]
        return [ranges[name] for name in inputs]

    return run


def test_image_options_and_a_channels_last_model(read, tmp_path):
    photo().save(tmp_path / "a.png")
    flags = ["--bgr", "--pixel-scale", 1, "--mean", "100,110,120", "--std", "50,60,70"]
    (got,) = read("--input", tmp_path / "a.png", *flags, x=f"float[1,{HEIGHT},{WIDTH},3]")
    expected = (np.asarray(photo())[None, ..., ::-1] - [100.0, 110, 120]) / [50, 60, 70]
    np.testing.assert_allclose(got, expected, atol=1e-3)


def test_an_integer_input_takes_the_pixels(read, tmp_path):
    photo().save(tmp_path / "a.png")
    (got,) = read("--input", tmp_path / "a.png", x=f"uint8[2,3,{HEIGHT},{WIDTH}]")
    np.testing.assert_allclose(got, planes(photo()).repeat(2, 0), atol=1e-3)


def test_every_dtype_byte_order_and_memory_order(read, tmp_path):
    values = np.arange(24).reshape(2, 3, 4)
    arrays = {}
    for index, code in enumerate("?bBhHiIqQefdg"):
        signed = values - 9 * (np.dtype(code).kind in "if")
        arrays[f"a{index}"] = signed.astype(code)[None]
        arrays[f"b{index}"] = np.asfortranarray(signed.astype(np.dtype(code).newbyteorder()))
    np.savez_compressed(tmp_path / "all.npz", **dict(reversed(arrays.items())))
    got = read("--input", tmp_path / "all.npz", **dict.fromkeys(arrays, "float[1,2,3,4]"))
    for array, actual in zip(arrays.values(), got, strict=True):
        np.testing.assert_allclose(actual.ravel(), array.astype("f").ravel(), atol=1e-4)


def test_named_files_go_first_and_others_fill_in_order(read, tmp_path):
    for value in (1, 2, 3):
        with open(tmp_path / f"{value}.NPY", "wb") as file:
            np.lib.format.write_array(file, np.full(4, value), version=(value, 0))
    files = [tmp_path / "1.NPY", f"a={tmp_path}/2.NPY", tmp_path / "3.NPY"]
    flags = [word for file in files for word in ("--input", file)]
    got = read(*flags, a="float[1,4]", b="float[1,4]", c="int64[1,4]")
    assert [round(array.mean()) for array in got] == [2, 1, 3]


def test_a_folder_with_other_things_in_it(calibrate, tmp_path):
    folder = tmp_path / "my photos"
    (folder / "cats").mkdir(parents=True)
    Image.new("L", (9, 9), 51).save(folder / "cats" / "A.PNG")
    np.save(folder / "stack.npy", np.full((3, 3, 4, 4), [[[[0.5]]], [[[7]]], [[[1]]]]))
    for name in ("labels.txt", "._A.PNG", "Thumbs.db"):
        (folder / name).write_text("no sample")
    (folder / "cats" / "loop").symlink_to(folder)
    assert calibrate(folder, x="float[1,3,4,4]") == [pytest.approx([0.2, 7])]
    assert calibrate(folder, "--samples", 2, x="float[1,3,4,4]") == [pytest.approx([0.2, 0.5])]


def test_a_folder_for_each_input(calibrate, tmp_path):
    inputs = {"a": "float[1,2]", "b": "float[1,2]"}
    for name, values in {"a": [1, 2], "b": [3, 4]}.items():
        (tmp_path / "samples" / name).mkdir(parents=True)
        np.save(tmp_path / "samples" / name / "0.npy", values)
    assert calibrate(tmp_path / "samples", **inputs) == [[1, 2], [3, 4]]
    np.save(tmp_path / "samples" / "b" / "1.npy", [5, 6])
    message = calibrate(tmp_path / "samples", status=2, **inputs)
    assert "input 'b' has more samples than input 'a'" in message


@pytest.mark.parametrize(
    ("array", "kind", "cause"),
    [
        (np.zeros((4, 2)), "float[1,2,4]", "but input 'x' takes"),
        (np.zeros((0, 4)), "float[1,4]", "but input 'x' takes"),
        (np.zeros(4, complex), "float[4]", "dtype 'c16'"),
        (np.array(list("abcd")), "float[4]", "dtype 'U1'"),
        (np.array([None] * 4), "float[4]", "dtype 'O'"),
        (np.zeros(4, "f,i"), "float[4]", "does not hold plain numbers"),
        (np.full(4, 1e300), "float[4]", "cannot hold"),
        (np.full(4, 0.5), "int64[4]", "cannot hold"),
        (np.full(4, 256), "uint8[4]", "cannot hold"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(calibrate, tmp_path, array, kind, cause):
    np.save(tmp_path / "bad.npy", array)
    message = calibrate(tmp_path / "bad.npy", status=2, x=kind)
    assert "bad.npy" in message
    assert cause in message


@pytest.mark.parametrize(("suffix", "save"), [("npy", np.save), ("npz", np.savez)])
def test_a_file_cut_short_is_refused(calibrate, tmp_path, suffix, save):
    path = tmp_path / f"cut.{suffix}"
    save(path, np.ones(4))
    whole = path.read_bytes()
    for kept in (0, 7, 40, 128, len(whole) - 1):
        path.write_bytes(whole[:kept])
        assert path.name in calibrate(path, status=2, x="float[4]")


def test_other_refusals_name_their_cause(calibrate, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "found no JPEG" in calibrate(tmp_path / "empty", status=2, x="float[4]")
    photo().save(tmp_path / "a.png")
    assert "not an image" in calibrate(tmp_path / "a.png", status=2, x="float[1,8,4,4]")
    np.savez(tmp_path / "a.npz", a=[1], c=[2])
    message = calibrate(tmp_path / "a.npz", status=2, a="float[1]", b="float[1]")
    assert "no array is named after input 'b': it has 'a', 'c'" in message
