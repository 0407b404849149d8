"""nvJPEG against Pillow."""

import io
import itertools
import re
from typing import Any

import numpy as np
import pytest
from libraries import Array, Device, Library, Matrix, cuda
from PIL import Image, ImageOps

jpeg = Library("libnvjpeg.so.13", "nvjpeg")
WIDTH, HEIGHT = 75, 53
INTERPOLATE = 1 << 5
ORIENTATION_TAG = 0x112
FACTORS = {
    "444": (1, 1),
    "422": (2, 1),
    "420": (2, 2),
    "440": (1, 2),
    "411": (4, 1),
    "410": (4, 2),
    "410V": (2, 4),
}


@pytest.fixture(params=["HYBRID", "GPU_HYBRID"])
def h(request: pytest.FixtureRequest) -> int:
    """Pillow interpolates chroma, so the handle does too."""
    return jpeg.new("CreateEx", before=["BACKEND_" + request.param, None, None, INTERPOLATE])


def picture(seed: int = 0) -> Array:
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))


def encoded(seed: int = 0, mode: str = "RGB", **options: Any) -> bytes:
    Image.fromarray(picture(seed)).convert(mode).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    return file.getvalue()


def pillow(data: bytes, mode: str = "RGB") -> Array:
    image = Image.open(io.BytesIO(data))
    image.draft(mode, image.size)
    return np.asarray(image.convert(mode))


def assert_alike(actual: Array, expected: Array, tolerance: int = 1) -> None:
    assert actual.shape == expected.shape
    assert abs(actual.astype(int) - expected).max() <= tolerance


class Planes:
    """An nvjpegImage_t."""

    def __init__(self, *planes: Array) -> None:
        self.shapes = [plane.shape for plane in planes]
        self.channels = [Matrix(plane.reshape(len(plane), -1), row_major=True) for plane in planes]
        self.struct = np.zeros((2, 4), np.int64)
        self.struct[:, : len(planes)] = np.transpose([(each.address, each.ld) for each in self.channels])

    def get(self) -> list[Array]:
        return [
            channel.get().reshape(shape) for channel, shape in zip(self.channels, self.shapes, strict=True)
        ]


def blank(*shapes: tuple[int, ...]) -> Planes:
    return Planes(*(np.zeros(shape, np.uint8) for shape in shapes))


def decode(h: int, data: bytes, output: str, *shapes: tuple[int, ...], status: str = "") -> list[Array]:
    planes = blank(*(shapes or [(HEIGHT, WIDTH, 3)]))
    jpeg.Decode(
        h,
        jpeg.new("JpegStateCreate", before=[h]),
        data,
        len(data),
        "OUTPUT_" + output,
        planes.struct,
        None,
        status=status,
    )
    return planes.get()


def info(h: int, data: bytes) -> tuple[int, list[tuple[int, ...]]]:
    count, subsampling, widths, heights = np.zeros((4, 4), np.int32)
    jpeg.GetImageInfo(h, data, len(data), count, subsampling, widths, heights)
    return int(subsampling[0]), list(zip(heights[: count[0]], widths[: count[0]], strict=True))


def without_huffman_tables(data: bytes) -> bytes:
    while found := re.search(b"\xff\xc4(..)", data, re.DOTALL):
        data = data[: found.start()] + data[found.start() + 2 + int.from_bytes(found[1]) :]
    return data


@pytest.mark.parametrize("subsampling", range(3))
def test_every_output_format(h: int, subsampling: int) -> None:
    for option in ["", "optimize", "progressive", "restart_marker_blocks"]:
        data = encoded(0, "RGB", subsampling=subsampling, **({option: 1} if option else {}))
        rgb, ycc, (found, shapes) = pillow(data), pillow(data, "YCbCr"), info(h, data)
        assert found == subsampling and shapes[0] == (HEIGHT, WIDTH)
        if not option:
            data = without_huffman_tables(data)
        for output, expected in [("RGB", rgb), ("BGR", rgb[..., ::-1])]:
            assert_alike(decode(h, data, output + "I")[0], expected)
            assert_alike(np.dstack(decode(h, data, output, *[shapes[0]] * 3)), expected)
        y, u, v = decode(h, data, "YUV", *shapes)
        across, down = list(FACTORS.values())[subsampling]
        assert_alike(y, ycc[..., 0])
        chroma = np.dstack([u, v]).astype(float)
        for axis in range(2 - subsampling, 2):  # Pillow mixes in a quarter of the sample before
            chroma = (3 * chroma + chroma.take(np.arange(chroma.shape[axis]) - 1, axis, mode="clip")) / 4
        assert_alike(ycc[::down, ::across, 1:], chroma)
        assert (decode(h, data, "Y", shapes[0])[0] == y).all() and (
            decode(h, data, "UNCHANGED", *shapes)[2] == v
        ).all()
        assert (decode(h, data, "UNCHANGEDI")[0][::down, ::across, 1] == u).all()
        if subsampling == 2:
            assert (decode(h, data, "NV12", shapes[0], (*shapes[1], 2))[1] == np.dstack([u, v])).all()
        if subsampling == 1:
            both = decode(h, data, "YUY2", (HEIGHT, 4 * u.shape[1]))[0]
            assert (
                (both[:, : 2 * WIDTH : 2] == y).all()
                and (both[:, 1::4] == u).all()
                and (both[:, 3::4] == v).all()
            )


def test_chroma_is_repeated_by_default_and_grey_converts() -> None:
    h, data, grey = jpeg.new("CreateSimple"), encoded(subsampling=2), encoded(mode="L")
    ycc = decode(h, data, "UNCHANGEDI")[0].astype(float)
    assert_alike(
        decode(h, data, "RGBI")[0][..., 0], (ycc[..., 0] + 1.402 * (ycc[..., 2] - 128)).clip(0, 255).round()
    )
    assert info(h, grey) == (jpeg.constant("CSS_GRAY"), [(HEIGHT, WIDTH)])
    assert_alike(decode(h, grey, "RGBI")[0], pillow(grey))


@pytest.mark.parametrize("captured", [False, True])
def test_batches(h: int, captured: bool) -> None:
    files = [encoded(seed, subsampling=seed % 3, progressive=seed % 5 == 0) for seed in range(60)]
    state, stream = jpeg.new("JpegStateCreate", before=[h]), cuda.new("StreamCreate")
    copies, results = (
        [np.frombuffer(file, np.uint8).copy() for file in files],
        [blank((HEIGHT, WIDTH, 3)) for _ in files],
    )
    call = (
        h,
        state,
        np.array([each.ctypes.data for each in copies]),
        np.array([len(each) for each in files]),
        np.array([each.struct for each in results]),
        stream,
    )
    jpeg.DecodeBatched(*call, status="INVALID_PARAMETER")
    jpeg.DecodeBatchedInitialize(h, state, len(files), 1, "OUTPUT_RGBI")
    if captured:
        cuda.StreamBeginCapture(stream, 0)
    jpeg.DecodeBatched(*call)
    for each in copies:
        each[:] = 0
    if captured:
        cuda.GraphLaunch(
            cuda.new("GraphInstantiate", cuda.new("StreamEndCapture", before=[stream]), 0), stream
        )
    for file, result in zip(files, results, strict=True):
        assert_alike(result.get()[0], pillow(file))


def phased(h: int, data: bytes, region: tuple[int, ...]) -> Array:
    decoder = jpeg.new("DecoderCreate", before=[h, "BACKEND_GPU_HYBRID"])
    state = jpeg.new("DecoderStateCreate", before=[h, decoder])
    parsed, params = jpeg.new("JpegStreamCreate", before=[h]), jpeg.new("DecodeParamsCreate", before=[h])
    for kind in ("Pinned", "Device"):
        jpeg[f"StateAttach{kind}Buffer"](state, jpeg.new(f"Buffer{kind}Create", before=[h, None]))
    jpeg.JpegStreamParse(h, data, len(data), 0, 0, parsed)
    jpeg.DecodeParamsSetExifOrientation(params, jpeg.new("JpegStreamGetExifOrientation", before=[parsed]))
    jpeg.DecodeParamsSetOutputFormat(params, "OUTPUT_RGBI")
    jpeg.DecodeParamsSetAllowCMYK(params, 1)
    jpeg.DecodeParamsSetROI(params, *region)
    result = blank((region[3], region[2], 3))
    jpeg.DecodeJpegDevice(h, decoder, state, result.struct, None, status="INVALID_PARAMETER")
    jpeg.DecodeJpegHost(h, decoder, state, params, parsed)
    jpeg.DecodeJpegTransferToDevice(h, decoder, state, parsed, None)
    jpeg.DecodeJpegDevice(h, decoder, state, result.struct, None)
    return result.get()[0]


def test_phases_regions_and_orientations(h: int) -> None:
    for orientation, (x, y, width, height) in itertools.product(range(1, 9), [(0, 0, 9, 9), (5, 19, 41, 30)]):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        data = encoded(exif=exif, subsampling=orientation % 3)
        upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
        assert_alike(phased(h, data, (x, y, width, height)), upright[y : y + height, x : x + width])
    assert_alike(phased(h, inks := encoded(mode="CMYK"), (0, 0, WIDTH, HEIGHT)), pillow(inks), 2)


@pytest.mark.parametrize("subsampling", FACTORS)
def test_encoding_in_every_subsampling(subsampling: str) -> None:
    h, rgb, (across, down) = jpeg.new("CreateSimple"), picture(), FACTORS[subsampling]
    state, params = (
        jpeg.new(name, None, before=[h]) for name in ("EncoderStateCreate", "EncoderParamsCreate")
    )
    jpeg.EncoderParamsSetQuality(params, 100, None)
    jpeg.EncoderParamsSetSamplingFactors(params, "CSS_" + subsampling, None)
    ycc = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
    yuv = [ycc[..., 0], ycc[::down, ::across, 1], ycc[::down, ::across, 2]]
    sources = {"RGBI": [rgb], "BGRI": [rgb[..., ::-1]], "BGR": [rgb[..., i] for i in (2, 1, 0)], "YUV": yuv}
    for name, planes in sources.items():
        jpeg.EncoderParamsSetEncoding(params, 0xC2 if name == "BGR" else 0xC0, None)
        jpeg.Encode(
            h,
            state,
            params,
            Planes(*planes).struct,
            "CSS_" + subsampling,
            "INPUT_" + name,
            WIDTH,
            HEIGHT,
            None,
        )
        jpeg.EncodeRetrieveBitstreamDevice(h, state, None, length := np.zeros(1, np.int64), None)
        jpeg.EncodeRetrieveBitstreamDevice(
            h, state, bitstream := Device(np.zeros(length[0], np.uint8)), length, None
        )
        data = bitstream.get().tobytes()
        assert ("progressive" in Image.open(io.BytesIO(data)).info) == (name == "BGR")
        assert abs(pillow(data).astype(int) - rgb).mean() < 1 + across + down
        assert info(h, data) == (jpeg.constant("CSS_" + subsampling), [plane.shape for plane in yuv])
    for actual, expected in zip(decode(h, data, "YUV", *info(h, data)[1]), yuv, strict=True):
        assert_alike(actual, expected, 2)


def test_damage_is_refused_with_a_reason(h: int, capfd: pytest.CaptureFixture[str]) -> None:
    data, progressive = encoded(), encoded(progressive=True)
    for cut in [data[:100], data[:-300], progressive[: progressive.rindex(b"\xff\xc4")]]:
        decode(h, cut, "RGBI", status="INCOMPLETE_BITSTREAM")
    for damaged in [
        b"GIF89a",
        data[:-300] + b"\xff\xd9" + data[-298:],
        data.replace(b"\xff\xdb", b"\xff\xfe"),
    ]:
        decode(h, damaged, "RGBI", status="BAD_JPEG")
    decode(h, encoded(subsampling=0), "NV12", status="JPEG_NOT_SUPPORTED")
    decode(h, data, "RGBI", (HEIGHT, WIDTH), status="INVALID_PARAMETER")
    assert len(capfd.readouterr().err.splitlines()) == 8
    assert_alike(decode(h, data[:-2], "RGBI")[0], pillow(data))


def test_random_damage_never_writes_outside_the_image(h: int) -> None:
    rng, state, result = (
        np.random.default_rng(5),
        jpeg.new("JpegStateCreate", before=[h]),
        blank((HEIGHT, WIDTH, 3)),
    )
    statuses = set()
    for trial in range(300):
        data = np.frombuffer(encoded(progressive=trial % 2), np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        call = h, state, data, len(data), "OUTPUT_RGBI", result.struct, None
        statuses.add(jpeg.shared.nvjpegDecode(*map(jpeg.argument, call)))
    assert {0, jpeg.constant("STATUS_BAD_JPEG")} <= statuses and jpeg.constant(
        "STATUS_INTERNAL_ERROR"
    ) not in statuses
    result.get()
