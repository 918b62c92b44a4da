// Decisions on their way to the run folder. Until the server has one, it is also in the browser's storage,
// so it outlasts a lost connection, a stopped server and a closed tab.

import { getJson } from "./api.js";

const RETRY_MS = 3000;

/** `onChange({unsaved, error, counts})` follows each step; `counts` come with a successful save. */
export function createOutbox(base, runKey, signal, onChange) {
  const prefix = `reground.unsaved.${runKey}.`;
  const stored = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  const waiting = new Map(stored.map((key) => JSON.parse(localStorage[key])).map((item) => [item.region, item]));
  let sending, retry, error;

  const oldest = () => waiting.values().next().value;

  function forget(item) {
    if (waiting.get(item.region) !== item) return;
    waiting.delete(item.region);
    localStorage.removeItem(prefix + item.region);
  }

  async function send() {
    while (waiting.size) {
      const item = oldest();
      try {
        const counts = await getJson(`${base}/decisions`, { json: item, keepalive: true });
        forget(item);
        error = null;
        onChange({ unsaved: waiting.size, counts });
      } catch (failure) {
        error = failure;
        if (!signal.aborted) retry = setTimeout(flush, RETRY_MS);
        return onChange({ unsaved: waiting.size, error });
      }
    }
  }

  function flush() {
    clearTimeout(retry);
    return (sending ??= send().finally(() => (sending = null)));
  }

  addEventListener("beforeunload", (event) => error && waiting.size && event.preventDefault(), { signal });
  signal.addEventListener("abort", () => clearTimeout(retry));
  return {
    flush,
    waiting,
    put(region, decision) {
      const item = { region, decision };
      waiting.set(region, item);
      onChange({ unsaved: waiting.size, error });
      flush();
      localStorage.setItem(prefix + region, JSON.stringify(item));
    },
    /** Give up the decision that the server refuses. */
    discard: () => forget(oldest()),
  };
}
