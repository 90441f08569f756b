"""`meltwatch.analyze` and `meltwatch.evaluate`, with the brightness model."""

import json
from dataclasses import replace

import numpy as np
import pytest

import meltwatch
from meltwatch.camera.recordings import arrays
from tests.support.recordings import save_images, save_video
from tests.support.scripts import iter_script_images


def render_script(script):
    return np.stack([pixels for _, pixels in iter_script_images(script)])


FRAMES = render_script("II" + "G" * 20 + "B" * 12 + "G" * 20)
GOOD_FRAMES, BAD_FRAMES = render_script("G" * 20), render_script("B" * 20)
FRAMES_12_BIT = FRAMES.astype(np.uint16) * 16
GRAY_AS_RGB = np.stack([FRAMES] * 3, axis=-1)
# The luma is within 1% of FRAMES as RGB, and 9% higher as BGR.
RGB_FRAMES = (GRAY_AS_RGB * [0.85, 1, 1.35]).astype(np.uint8)


def reuse_buffer(frames):
    buffer = np.empty_like(frames[0])
    for frame in frames:
        buffer[:] = frame
        yield buffer


def get_brightnesses(source, model, **options):
    """Return the mean of each network input, and the welds."""
    means = []
    analysis = meltwatch.analyze(
        source, model=model, on_frame=lambda frame: means.append(frame.image.mean()), **options
    )
    return means, analysis.welds


@pytest.mark.parametrize(
    ("source", "options"),
    [
        pytest.param(list(FRAMES), {}, id="list"),
        pytest.param(FRAMES.tolist(), {}, id="nested lists"),
        pytest.param(reuse_buffer(FRAMES), {}, id="generator"),
        pytest.param(np.asfortranarray(FRAMES), {}, id="fortran order"),
        pytest.param(FRAMES / 255, {}, id="float64"),
        pytest.param((FRAMES / 255).astype(">f4"), {}, id="big-endian float32"),
        pytest.param((FRAMES / 255).astype(np.float16), {}, id="float16"),
        pytest.param(FRAMES.astype(np.int64), {}, id="int64"),
        pytest.param(FRAMES.astype(np.uint16), {"bit_depth": 8}, id="8 bits in uint16"),
        pytest.param(FRAMES_12_BIT, {}, id="12 bits inferred"),
        pytest.param(iter(FRAMES_12_BIT), {}, id="12 bits inferred from an iterator"),
        pytest.param(FRAMES_12_BIT.astype(">i4"), {"bit_depth": 12}, id="12 bits in int32"),
        pytest.param(FRAMES.astype(np.uint16) * 257, {}, id="16 bits"),
        pytest.param(FRAMES[..., None], {}, id="one channel last"),
        pytest.param(FRAMES[:, None], {}, id="one channel first"),
        pytest.param(GRAY_AS_RGB, {}, id="equal channels"),
        pytest.param(RGB_FRAMES, {"channel_order": "rgb"}, id="rgb"),
        pytest.param(RGB_FRAMES[..., ::-1], {"channel_order": "bgr"}, id="bgr"),
        pytest.param(RGB_FRAMES[..., [2, 1, 0, 0]], {"channel_order": "bgr"}, id="bgra"),
        pytest.param(
            np.moveaxis(RGB_FRAMES, 3, 1) / 255, {"channel_order": "rgb"}, id="planar floats"
        ),
    ],
)
def test_representation_gives_result_of_uint8_stack(model, source, options):
    expected_means, expected_welds = get_brightnesses(FRAMES, model)
    means, welds = get_brightnesses(source, model, **options)
    assert means == pytest.approx(expected_means, abs=0.01)
    assert welds == expected_welds
    assert welds[0].verdict == "not_ok"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FRAMES * 1.0, {}, "floats must be from 0 to 1"),
        (FRAMES / 128 - 1, {}, "floats must be from 0 to 1"),
        ([FRAMES[0] / 255, FRAMES[0] * np.nan], {}, "Frame 1 .* nan"),
        (FRAMES / 255, {"bit_depth": 12}, "applies only to integers"),
        (FRAMES.astype(np.int8), {}, "outside the 8-bit range"),
        (FRAMES.astype(np.uint32) << 16, {}, "outside the 16-bit range"),
        (FRAMES_12_BIT, {"bit_depth": 10}, "outside the 10-bit range"),
        (FRAMES, {"bit_depth": 12}, "cannot hold"),
        (FRAMES, {"bit_depth": 32}, "bit_depth must be"),
        (FRAMES > 0, {}, "dtype bool"),
        (FRAMES * 1j, {}, "dtype complex"),
        (RGB_FRAMES, {}, "channel_order='rgb' or 'bgr'"),
        (RGB_FRAMES, {"channel_order": "yuv"}, "channel_order must be"),
        (RGB_FRAMES[..., :2], {}, r"shape \(32, 32, 2\)"),
        (FRAMES[None, ..., None], {}, r"shape \(1, 54, 32, 32, 1\)"),
        (FRAMES.ravel(), {}, "shape"),
        (np.moveaxis(FRAMES, 0, -1), {}, "54x32, but the model was trained on 32x32"),
        ([FRAMES[0], FRAMES[1] / 255], {}, "Frame 1 has the dtype float64"),
        ([FRAMES[0], FRAMES[1, :16]], {}, r"Frame 1 .* shape \(16, 32\)"),
        ([[[1, 2], [3]]], {}, "cannot be converted"),
        ([FRAMES[0], None], {}, "Frame 1 has the type NoneType"),
        (["a.png"], {}, "Frame 0 has the type str"),
        (FRAMES[:0], {}, "no frames"),
        (iter(()), {}, "no frames"),
        (None, {}, "Expected a path"),
        (FRAMES, {"fps": 0}, "above 0"),
        (FRAMES, {"provider": "gpu"}, "provider must be"),
    ],
)
def test_invalid_input_is_named(model, source, options, message):
    with pytest.raises(meltwatch.InputError, match=message):
        meltwatch.analyze(source, model=model, **options)


@pytest.mark.parametrize("frame", [GOOD_FRAMES[0] / 255, GRAY_AS_RGB[5]])
def test_single_frame_is_classified(model, frame):
    frames = []
    meltwatch.analyze(frame, model=model, on_frame=frames.append)
    assert [frame.prediction.state for frame in frames] == ["penetrated"]


def test_inferred_bit_depth_is_reported(model):
    assert "inferred from the values as 12" in meltwatch.analyze(FRAMES_12_BIT, model).notes[0]


def test_array_needs_fps_if_model_has_none(model):
    model = replace(model, card=model.card.model_copy(update={"fps": None}))
    with pytest.raises(meltwatch.InputError, match="Pass fps"):
        meltwatch.analyze(FRAMES, model=model)


def test_long_iterator_is_read_from_temporary_file(model, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_SPOOL_MEMORY_BYTES", FRAMES[:3].nbytes)
    assert get_brightnesses(iter(FRAMES), model) == get_brightnesses(FRAMES, model)


def test_array_options_are_rejected_for_other_files(tmp_path, model):
    with pytest.raises(meltwatch.InputError, match="only to arrays"):
        meltwatch.analyze(save_images(tmp_path / "weld", FRAMES[:2]), model=model, bit_depth=12)


def test_analysis_equals_command_output(tmp_path, model, run_command):
    path = save_images(tmp_path / "weld", FRAMES)
    expected = json.loads(run_command("analyze", path, "--json", "--max-run-ms", 70)[1])
    program = meltwatch.Program(max_run_ms=70)
    analysis = meltwatch.analyze(FRAMES, model=model.directory, program=program)
    assert analysis.model_dump(mode="json") == expected | {"recording": "<frames>"}


@pytest.mark.parametrize("fps", [None, 50])
def test_open_recording_gives_result_of_its_path(tmp_path, model, fps):
    path = save_video(tmp_path / "weld.mkv", FRAMES, rate=30)
    with meltwatch.open_recording(path, fps=fps) as recording:
        assert meltwatch.analyze(recording, model) == meltwatch.analyze(path, model, fps=fps)


def test_analyze_leaves_recording_open(model):
    with meltwatch.open_recording(iter(FRAMES)) as recording:
        meltwatch.analyze(recording, model)
        assert np.array_equal(recording.read_frame(3).pixels, FRAMES[3])


def test_evaluation_of_mapping_equals_command_output(tmp_path, model, run_command):
    good_path = save_images(tmp_path / "set" / "penetrated" / "a", GOOD_FRAMES)
    save_images(tmp_path / "set" / "not_penetrated" / "a", BAD_FRAMES)
    save_images(tmp_path / "set" / "not_penetrated" / "b", FRAMES)
    expected = json.loads(run_command("evaluate", tmp_path / "set", "--json")[1])
    welds = {"not_penetrated": [BAD_FRAMES, iter(FRAMES)], "Penetrated": [good_path]}
    evaluation = meltwatch.evaluate(welds, model=model).model_dump(mode="json")
    assert evaluation["served"] == expected["served"]
    assert evaluation["rates"] == expected["rates"]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (FRAMES, "mapping from each class"),
        ({"penetrated": FRAMES}, "must be a list of welds"),
        ({"penetrated": [FRAMES, FRAMES > 0]}, r"penetrated\[1\]: Frame 0"),
        ({}, "no recordings"),
    ],
)
def test_invalid_dataset_is_named(model, dataset, message):
    with pytest.raises(meltwatch.InputError, match=message):
        meltwatch.evaluate(dataset, model=model)
