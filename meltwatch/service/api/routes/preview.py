"""The newest frame, as an image and as statistics for setting exposure and focus."""

from typing import Annotated, Any

import cv2
import numpy as np
from fastapi import APIRouter, Depends, Response
from numpy.typing import NDArray
from pydantic import BaseModel

from meltwatch.camera.frame import SourceInfo
from meltwatch.core.errors import ConflictError
from meltwatch.core.faults import FaultCode
from meltwatch.service.api.dependencies import Services
from meltwatch.service.api.errors import describe_error, describe_media_type
from meltwatch.service.ipc.ring_buffer import FrameRingBuffer

MAX_SIDE_PIXELS = 1024
NO_FRAME_MESSAGE = "There is no frame."
SOURCE_CLOSED_CODES = {FaultCode.SOURCE_OPENING, FaultCode.SOURCE_FAILED, FaultCode.SOURCE_TIMEOUT}

router = APIRouter(tags=["station"], responses=describe_error(409, NO_FRAME_MESSAGE))


class ExposureResponse(BaseModel):
    """`mean` is a fraction of full scale; `saturated`, `dark` and `histogram`, of the pixels."""

    mean: float
    saturated: float
    dark: float
    sharpness: float
    """The standard deviation of the Laplacian, divided by the mean level. It peaks in focus."""
    histogram: list[float]


async def _get_open_source(services: Services) -> SourceInfo:
    """Raise ConflictError if the source is closed, since the buffered frames are then stale."""
    source, faults = services.station.source, services.station.get_not_ready_faults()
    if source is None or any(fault.code in SOURCE_CLOSED_CODES for fault in faults):
        raise ConflictError(NO_FRAME_MESSAGE)
    return source


OpenSource = Annotated[SourceInfo, Depends(_get_open_source)]


def _read_newest_image(ring: FrameRingBuffer, bit_depth: int) -> NDArray[Any]:
    """Return the newest frame's pixels, scaled to 8 bits."""
    frame = ring.copy_frame(ring.next_sequence - 1)
    if frame is None:
        raise ConflictError(NO_FRAME_MESSAGE)
    if frame.pixels.dtype == np.uint8:
        return frame.pixels
    return cv2.convertScaleAbs(frame.pixels, alpha=255 / (2**bit_depth - 1))


@router.get(
    "/api/preview.jpg", response_class=Response, responses=describe_media_type("image/jpeg")
)
def get_preview(services: Services, source: OpenSource) -> Response:
    """The newest frame, at most 1024 pixels a side, without contrast adjustment."""
    image = _read_newest_image(services.ring, source.bit_depth)
    if (scale := MAX_SIDE_PIXELS / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale)
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return Response(jpeg.tobytes(), headers={"Cache-Control": "no-store"}, media_type="image/jpeg")


@router.get("/api/exposure")
def get_exposure(services: Services, source: OpenSource) -> ExposureResponse:
    """The newest frame's grey levels and sharpness."""
    image = _read_newest_image(services.ring, source.bit_depth)
    fractions = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel() / image.size
    mean_level = float(fractions @ np.arange(256))
    # Without the blur, sensor noise would dominate the Laplacian.
    laplacian = cv2.Laplacian(cv2.GaussianBlur(image, (5, 5), 0), cv2.CV_16S)
    return ExposureResponse(
        mean=mean_level / 255,
        saturated=float(fractions[254:].sum()),
        dark=float(fractions[:8].sum()),
        sharpness=cv2.meanStdDev(laplacian)[1].item() / max(mean_level, 1),
        histogram=fractions.reshape(32, -1).sum(axis=1).tolist(),
    )
