// Elements are built, never parsed, so a user's text is only ever text.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  if (attributes?.constructor !== Object) return fill(element, attributes, children);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** `h("a.button", {href}, "Text")`. The attributes may be left out; empty children are dropped. */
export const h = (selector, attributes, ...children) =>
  build((tag) => document.createElement(tag), selector, attributes, children);

export const svg = (selector, attributes, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

export const button = (text, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, text);
export const field = (text, control) => h("label", text, control);
export const badge = (state, text = state) => h("span.badge", { "data-state": state }, text.replace("_", " "));
export const percent = (fraction) => `${Math.round(fraction * 100)}%`;
export const count = (number, noun) => number.toLocaleString("en") + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
export const loadingLine = () => h("div.empty.muted.loading", "Loading…");
export const errorLine = () => h("p.error", { role: "alert" });

/** `options` maps each value to its text. */
export const select = (options, attributes = {}) =>
  h("select", attributes, Object.entries(options).map(([value, text]) => h("option", { value }, text)));

export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { onsubmit }, children);
}

/** Run `work`; what goes wrong is shown in `line`. `control` is off meanwhile. */
export async function attempt(line, work, control) {
  if (control?.ariaBusy) return;
  fill(line);
  if (control) control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") fill(line, error.message);
  } finally {
    if (control) control.ariaBusy = null;
  }
}

/** Show a blob in an image, and let go of it once it is decoded. */
export async function showBlob(image, blob) {
  const url = (image.src = URL.createObjectURL(blob));
  await new Promise((resolve) => (image.onload = image.onerror = resolve));
  URL.revokeObjectURL(url);
}

export function saveBlob(blob, download) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
