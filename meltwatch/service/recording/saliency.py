"""Requests Grad-CAM overlays from the saliency process, which runs only on demand."""

import asyncio
import base64
from time import monotonic

from pydantic import TypeAdapter

from meltwatch.core.errors import ConflictError
from meltwatch.models.penetration.bundle import ModelBundle
from meltwatch.models.penetration.card import NetworkName
from meltwatch.service.ipc.child_process import ChildExitError, ChildProcess
from meltwatch.service.recording.messages import OverlayRequest, OverlayResponse
from meltwatch.service.recording.stills import FrameImage, FrameLocation

SALIENCY_MODULE = "meltwatch.service.recording.saliency_process"
IDLE_TIMEOUT_S = 60.0
RESPONSE_TIMEOUT_S = 60.0
_RESPONSE_ADAPTER = TypeAdapter(OverlayResponse)


class SaliencyRenderer:
    """Renders one overlay at a time, with `network` if the model has it, and else with `small`."""

    def __init__(self, network: NetworkName) -> None:
        self._network = network
        self._child: ChildProcess | None = None
        self._lock = asyncio.Lock()
        self._last_used_s = 0.0

    async def render_overlay(self, model: ModelBundle, location: FrameLocation) -> FrameImage:
        """Render the stored frame nearest to `location`. Raise ConflictError if that fails."""
        if not model.card.has_network:
            raise ConflictError(f"The model {model.identity} has no network to explain a frame.")
        network = self._network if self._network in model.card.networks else "small"
        request = OverlayRequest(
            model.directory, model.identity, network, location.directory, location.frame_number
        )
        async with self._lock:
            try:
                response = await self._send_request(request)
            except ChildExitError as error:
                await self.close()
                raise ConflictError(str(error)) from error
            except BaseException:  # After a cancellation, the next request would get this response.
                await self.close()
                raise
            self._last_used_s = monotonic()
        jpeg = base64.b64decode(response.jpeg_base64)
        return FrameImage(location.first_frame + response.frame_number, jpeg)

    async def stop_if_idle(self) -> None:
        if not self._lock.locked() and monotonic() - self._last_used_s > IDLE_TIMEOUT_S:
            await self.close()

    async def close(self) -> None:
        """Stop the saliency process. The next request starts another."""
        child, self._child = self._child, None
        if child:
            await child.stop_process()

    async def _send_request(self, request: OverlayRequest) -> OverlayResponse:
        if self._child:
            self._child.send_message(request)
        else:
            self._child = await ChildProcess.spawn_module("saliency", SALIENCY_MODULE, request)
        return await self._child.receive_message(_RESPONSE_ADAPTER, RESPONSE_TIMEOUT_S)
