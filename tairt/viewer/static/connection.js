// The WebSocket to the server, which reconnects by itself. tairt/viewer/messages.py describes the messages.

const MIN_RETRY_MILLISECONDS = 500;
const MAX_RETRY_MILLISECONDS = 5000;
const HEADER_LENGTH_BYTES = 4;

/** Decodes a text message, or a binary one, whose content becomes the Blob `image`. */
function decodeMessage(data) {
  if (typeof data === "string") return JSON.parse(data);
  const headerEnd = HEADER_LENGTH_BYTES + new DataView(data).getUint32(0);
  const header = JSON.parse(new TextDecoder().decode(data.slice(HEADER_LENGTH_BYTES, headerEnd)));
  return { ...header, image: new Blob([data.slice(headerEnd)], { type: header.media_type }) };
}

export class Connection {
  #events = new EventTarget();
  #socket;
  #retryMilliseconds = MIN_RETRY_MILLISECONDS;

  /** Calls `listener` with each message of `type`. The type "close" reports a lost connection. */
  addListener(type, listener) {
    this.#events.addEventListener(type, (event) => listener(event.detail));
  }

  /** Sends `message`, and returns whether the socket is open. */
  send(message) {
    const isOpen = this.#socket?.readyState === WebSocket.OPEN;
    if (isOpen) this.#socket.send(JSON.stringify(message));
    return isOpen;
  }

  open() {
    // The URL is relative to the page's, so it has the token, and the local port of an SSH forward.
    this.#socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => (this.#retryMilliseconds = MIN_RETRY_MILLISECONDS);
    this.#socket.onmessage = (event) => this.#dispatch(decodeMessage(event.data));
    this.#socket.onclose = () => {
      this.#dispatch({ type: "close" });
      setTimeout(() => this.open(), this.#retryMilliseconds);
      this.#retryMilliseconds = Math.min(2 * this.#retryMilliseconds, MAX_RETRY_MILLISECONDS);
    };
  }

  #dispatch(message) {
    this.#events.dispatchEvent(new CustomEvent(message.type, { detail: message }));
  }
}
