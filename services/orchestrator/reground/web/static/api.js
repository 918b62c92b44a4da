// Every call carries the key in a header. Paths are relative, so the page works under a proxy's prefix.

import { fill } from "./dom.js";

const KEY = "reground.key";
const dialog = document.getElementById("key");
let asking;

function askForKey(wasWrong) {
  asking ??= new Promise((resolve) => {
    const input = dialog.querySelector("input");
    fill(dialog.querySelector(".error"), wasWrong && "That key is wrong.");
    dialog.onclose = () => asking && !dialog.open && dialog.showModal();
    dialog.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, input.value.trim());
      input.value = "";
      asking = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

/** The response if it is good; otherwise an error with the server's own words. It gives up after `seconds`. */
export async function call(path, { json, headers, seconds, ...options } = {}) {
  if (json !== undefined) {
    options = { method: "POST", body: JSON.stringify(json), ...options };
    headers = { "Content-Type": "application/json", ...headers };
  }
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const signal = AbortSignal.any([options.signal, seconds && AbortSignal.timeout(seconds * 1000)].filter(Boolean));
    const response = await fetch(path, { ...options, signal, headers: { ...headers, ...(key && { Authorization: `Bearer ${key}` }) } })
      .catch((error) => Promise.reject(error.name === "AbortError" ? error : new Error("The server does not answer.")));
    if (response.ok) return response;
    if (response.status !== 401) {
      const { detail } = await response.json().catch(() => ({}));
      const message = detail ? detail[0].toUpperCase() + detail.slice(1) : `The server answered ${response.status}.`;
      throw Object.assign(new Error(message), { status: response.status });
    }
    if (key === sessionStorage.getItem(KEY)) await askForKey(key !== null);
  }
}

export const getJson = async (path, options) => (await call(path, options)).json();
export const getBlob = async (path, options) => (await call(path, options)).blob();
