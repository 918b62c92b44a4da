// Inputs that Try and Jobs share.

import { h, select } from "./dom.js";

export const FREE_TEXT = "Free text";
const LISTS = { coco: "COCO (133)", "coco-things": "COCO things (80)", ade20k: "ADE20k (150)" };
const METHODS = { "": "Default", ranked: "ranked", fast: "ranked, fast", paper: "paper", "paper-som": "paper-som", "one-shot": "one-shot" };

/** A built-in list, a typed one, or none, which `none` describes. */
export function classChoice(none) {
  const typed = h("textarea", { rows: 2, "aria-label": "Your classes", placeholder: "cat, dog, traffic light" });
  const update = () => (typed.hidden = !(typed.required = list.value === "typed"));
  const list = select({ "": none, ...LISTS, typed: "Type my own" }, { onchange: update });
  update();
  return {
    list,
    typed,
    value: () => (list.value === "typed" ? typed.value : list.value) || undefined,
    suggest(name) {
      list.value ||= name;
      update();
    },
  };
}

export function methodChoice() {
  const list = select(METHODS);
  return { list, value: () => list.value && { method: list.value.replace("fast", "ranked"), fast: list.value === "fast" } };
}
