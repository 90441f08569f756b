// WebSocket client for /api/live, and the page's event bus. Each message is emitted under its `type`.
// Two more events report the connection state:
//   "connected": status messages started or resumed. Earlier messages may have been dropped.
//   "disconnected": the socket closed, or no status message arrived for STATUS_TIMEOUT_MS.
const STATUS_TIMEOUT_MS = 700; // The station sends status messages at 20 Hz.
const SOCKET_TIMEOUT_MS = 4000; // After a link failure, a half-open socket can stay open for minutes.
const RECONNECT_DELAY_MS = 500;

const listenersByType = {};
let connected = false;
let statusTimer = setTimeout(markDisconnected, 2 * STATUS_TIMEOUT_MS);

/** Return whether a status message arrived within the last STATUS_TIMEOUT_MS. */
export const isConnected = () => connected;

/** Register `listener` for events of `type`. A "connected" listener runs at once if already connected. */
export function addListener(type, listener) {
  (listenersByType[type] ??= []).push(listener);
  if (type === "connected" && connected) listener();
}

/** Call the listeners for `type` with `payload`, synchronously and in registration order. */
export function emitEvent(type, payload) {
  for (const listener of listenersByType[type] ?? []) listener(payload);
}

function markDisconnected() {
  clearTimeout(statusTimer);
  connected = false;
  emitEvent("disconnected");
}

function handleMessage(message) {
  if (message.type === "status") {
    clearTimeout(statusTimer);
    statusTimer = setTimeout(markDisconnected, STATUS_TIMEOUT_MS);
    if (!connected) {
      connected = true;
      emitEvent("connected");
    }
  }
  if (connected) emitEvent(message.type, message);
}

function openSocket() {
  const url = new URL(document.body.dataset.stream, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  let socketTimer = setTimeout(reopenSocket, SOCKET_TIMEOUT_MS);

  function reopenSocket() {
    clearTimeout(socketTimer);
    socket.onmessage = socket.onclose = null;
    socket.close();
    markDisconnected();
    setTimeout(openSocket, RECONNECT_DELAY_MS);
  }

  socket.onclose = reopenSocket;
  socket.onmessage = ({ data }) => {
    clearTimeout(socketTimer);
    socketTimer = setTimeout(reopenSocket, SOCKET_TIMEOUT_MS);
    handleMessage(JSON.parse(data));
  };
}

// A page restored from the back/forward cache displays stale data.
addEventListener("pageshow", (event) => event.persisted && markDisconnected());
openSocket();
