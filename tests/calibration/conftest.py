import pytest

from meltwatch.calibration import clips

AUGMENTED_CLIP_COUNT = 30


@pytest.fixture(scope="module", autouse=True)
def _reduce_augmentation():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clips, "AUGMENTED_CLIP_COUNT", AUGMENTED_CLIP_COUNT)
        yield
