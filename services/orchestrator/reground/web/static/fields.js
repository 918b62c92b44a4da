// A form's fields, each with a line for its own errors, and the server's messages in the page's words.

import { errorLine, field, fill, h } from "./dom.js";

// The server's messages are written for the command line too.
const WORDS = [
  [/give their folder as --images/, "choose their folder here"],
  [/ with --split/, " under Split"],
  [/use --format, or export to \.jsonl/, "choose another format"],
  [/(use|with) --format coco/, "choose the format COCO"],
  [/choose another --out/, "start a new job"],
  [/with `reground label`/, "with a Label job"],
  [/with `reground review`/, "in its review"],
  [/run the (same )?command again/, "resume the job"],
  [/(with |as )?--examples/, "under Examples in a new job"],
  [/--classes/, "Classes"],
];

export function inPageWords(message) {
  const text = WORDS.reduce((text, [pattern, words]) => text.replace(pattern, words), message ?? "");
  // Any other first word may be a file's name.
  return text.replace(/^(the|an?|there|they|no|none|nothing|cannot|every|still|jobs) /, (word) => word[0].toUpperCase() + word.slice(1));
}

/** `beside` goes to the right of the control, and `below` under it. */
export function entry(label, control, { beside, below, hint } = {}) {
  const problem = errorLine();
  return {
    element: h("div.entry", h("div.row", field(label, control), beside), below, hint && h("p.hint.muted", hint), problem),
    problem,
    show(message) {
      fill(problem, inPageWords(message));
      control.ariaInvalid = message ? "true" : null;
    },
  };
}

/** A refusal starts with the name of the field at fault. One that fits none of `entries` goes to `otherwise`. */
export function showRefusal(entries, otherwise, refusal) {
  const [, name, message] = refusal?.match(/^(\w+)[^:\s]*: (.*)$/s) ?? [];
  const own = entries[name?.toLowerCase()];
  const shown = own && !own.element.hidden ? own : undefined;
  for (const item of Object.values(entries)) item.show(item === shown ? message : undefined);
  fill(otherwise, !shown && inPageWords(refusal));
  return shown?.problem ?? otherwise;
}

export const tick = (text, input) => h("label.tick", input, h("span", text));
export const checkbox = (checked = false) => h("input", { type: "checkbox", checked });
export const caveatList = (lines) => h("ul.caveats", lines.map((line) => h("li", inPageWords(line))));

/** A modal dialog that leaves the page when it is closed. */
export function openDialog(name, title, ...children) {
  const close = h("button.quiet.last", { type: "button", onclick: () => dialog.close() }, "Close");
  const dialog = h(`dialog.${name}`, { "aria-label": title, onclose: () => dialog.remove() }, h("div.stack", h("div.row", h("h2", title), close), children));
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return dialog;
}
