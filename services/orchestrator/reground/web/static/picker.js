// A type-ahead over the run's classes. What is typed can also become a new class.

import { count, fill, form, h } from "./dom.js";

const SHOWN = 12;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();

/** `pick(title, allowNew)` resolves to `{category, label}`, or to null if the dialog is dismissed. */
export function createPicker(classes) {
  const entries = (classes ?? []).map(({ name, description }, category) => ({ category, label: name, description, text: plain(name) }));
  const list = h("ul", { id: "matches", role: "listbox", "aria-label": "Classes" });
  const input = h("input", { role: "combobox", "aria-controls": "matches", "aria-expanded": "true", "aria-label": "Class", maxlength: 200, autocomplete: "off", oninput: search, onkeydown: move });
  const [heading, rest] = [h("h2"), h("p.muted")];
  const element = h("dialog.picker", { "aria-label": "Choose a class" }, form(() => matches[active] && finish(matches[active]), heading, input, list, rest));
  let matches = [], active = 0, answer, mayAdd;

  function finish(match) {
    element.close();
    answer(match && { category: match.category, label: match.label });
  }

  function search() {
    const query = plain(input.value.trim());
    const rank = ({ text }) => [text === query, text.startsWith(query), text.includes(` ${query}`), true].indexOf(true);
    const found = entries.filter(({ text }) => text.includes(query)).sort((a, b) => rank(a) - rank(b));
    matches = found.slice(0, SHOWN);
    if (mayAdd && query && found[0]?.text !== query) matches.push({ category: null, label: input.value.trim(), description: classes && "(a new class)" });
    fill(rest, found.length > SHOWN && `${count(found.length)} classes match: keep typing.`, classes && !found.length && "No class matches.");
    // A typing slip and Enter must not make a class.
    show(classes && !found.length ? -1 : 0);
  }

  function show(index) {
    active = index;
    const option = (match, at) => ({ id: `match-${at}`, role: "option", "aria-selected": String(at === active), onclick: () => finish(match) });
    fill(list, matches.map((match, at) => h("li", option(match, at), h("bdi", match.label), match.description && h("span.muted", ` ${match.description}`))));
    input.setAttribute("aria-activedescendant", `match-${active}`);
  }

  function move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !matches.length) return;
    event.preventDefault();
    show((active + step + matches.length) % matches.length);
  }

  element.oncancel = () => answer(null);
  return {
    element,
    pick(title, allowNew = false) {
      mayAdd = allowNew;
      fill(heading, title);
      input.value = "";
      search();
      element.showModal();
      return new Promise((resolve) => (answer = resolve));
    },
  };
}
