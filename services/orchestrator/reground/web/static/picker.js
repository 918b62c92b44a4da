// A type-ahead over the run's classes. What is typed can also become a new class.

import { count, fill, form, h } from "./dom.js";

const SHOWN = 12;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();

/** `pick(title, allowNew)` resolves to `{name, description}`, or to null if the dialog is dismissed. */
export function createPicker(session) {
  const list = h("ul", { id: "matches", role: "listbox", "aria-label": "Classes" });
  const input = h("input", { role: "combobox", "aria-controls": "matches", "aria-expanded": "true", "aria-label": "Class", maxlength: 200, autocomplete: "off", oninput: search, onkeydown: move });
  const [heading, rest] = [h("h2"), h("p.muted")];
  const element = h("dialog.picker", { "aria-label": "Choose a class" }, form(() => matches[active] && finish(matches[active]), heading, input, list, rest));
  let entries = [], matches = [], active = 0, answer, mayAdd;

  function finish(match) {
    element.close();
    answer({ name: match.name, description: match.description });
  }

  function search() {
    const query = plain(input.value.trim());
    const rank = ({ text }) => [text === query, text.startsWith(query), text.includes(` ${query}`), true].indexOf(true);
    const found = entries.filter(({ text }) => text.includes(query)).sort((a, b) => rank(a) - rank(b));
    matches = found.slice(0, SHOWN);
    if (mayAdd && query && found[0]?.text !== query) matches.push({ name: input.value.trim(), description: null, note: "(a new class)" });
    // Where the run has a list of classes, a typing slip and Enter must not make another.
    const isSlip = query !== "" && session.run.classes.length > 0 && !found.length;
    fill(rest, found.length > SHOWN && `${count(found.length)} classes match: keep typing.`, isSlip && `No class matches.${mayAdd ? " Press ↓ and Enter to add it." : ""}`);
    show(isSlip || !query ? -1 : 0);
  }

  function show(index) {
    active = index;
    const option = (match, at) => ({ id: `match-${at}`, role: "option", "aria-selected": String(at === active), onclick: () => finish(match) });
    fill(list, matches.map((match, at) => h("li", option(match, at), h("bdi", match.name), h("span.muted", ` ${match.note ?? match.description ?? ""}`))));
    input.setAttribute("aria-activedescendant", `match-${active}`);
  }

  function move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !matches.length) return;
    event.preventDefault();
    show((Math.max(active + step, -1) + matches.length) % matches.length);
  }

  element.oncancel = () => answer(null);
  return {
    element,
    pick(title, allowNew = false) {
      mayAdd = allowNew;
      entries = session.classes().map((category) => ({ ...category, text: plain(category.name) }));
      fill(heading, title);
      input.value = "";
      search();
      element.showModal();
      return new Promise((resolve) => (answer = resolve));
    },
  };
}
