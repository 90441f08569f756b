// Displays camera frames: recorded frames in the player, and the live preview.
import { sendRequest } from "../shell/api.js";
import { setText } from "../shell/dom.js";
import { addListener, isConnected } from "../shell/live-stream.js";
import { startPolling } from "../shell/scheduling.js";

const PREVIEW_INTERVAL_MS = 150;
const PREVIEW_TIMEOUT_MS = 2000;

/** Displays either an image on the canvas of `figure` or a placeholder text in its caption. */
export class FrameView {
  constructor(figure) {
    this.canvas = figure.querySelector("canvas");
    this.caption = figure.querySelector("figcaption");
    this.context = this.canvas.getContext("bitmaprenderer");
  }

  showImage(bitmap) {
    Object.assign(this.canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
    this.context.transferFromImageBitmap(bitmap);
    this.caption.hidden = true;
  }

  showPlaceholder(text) {
    this.canvas.hidden = true;
    this.caption.hidden = false;
    setText(this.caption, text);
  }
}

/** Decode the body of `response` into an ImageBitmap. */
export async function decodeImage(response) {
  return createImageBitmap(await response.blob());
}

/** Poll the latest camera frame into `figure`. Clear it if a request fails, the camera is offline or the stream disconnects. */
export function startPreview(figure) {
  const frameView = new FrameView(figure);
  const clearPreview = () => frameView.showPlaceholder("No picture");
  let cameraOffline = false;
  addListener("status", ({ state }) => (cameraOffline = state === "offline"));
  addListener("disconnected", clearPreview);

  async function loadPreview() {
    if (cameraOffline) return clearPreview();
    const response = await sendRequest("/api/preview.jpg", { signal: AbortSignal.timeout(PREVIEW_TIMEOUT_MS) });
    const bitmap = await decodeImage(response);
    if (isConnected()) frameView.showImage(bitmap);
  }
  startPolling(PREVIEW_INTERVAL_MS, loadPreview, clearPreview);
}
