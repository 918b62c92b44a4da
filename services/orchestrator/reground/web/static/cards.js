// A region under review: small on the page of cards, large beside it.

import { badge, button, h, percent } from "./dom.js";

/** No estimate is a certainty. */
const short = (share) => percent(Math.min(share, 0.99));
function score({ doubt, confidence, status, found }) {
  if (status === "failed") return "";
  return found !== null ? `found, ${short(found)} likely` : doubt === null ? `${short(confidence)} sure` : `${short(doubt)} doubt`;
}

/** What is special about the region's box: in a word, and in a sentence. */
function flag({ move, better, repeats, found }) {
  if (move) return ["box moved", "The box has been moved. An export writes the new one."];
  if (repeats) return ["duplicate", `It repeats region ${repeats.region_id}, which is drawn in blue.`];
  if (better) return ["loose box", "The box fits its object badly. A better one is drawn in blue."];
  return [null, found !== null && "The dataset lacks this region. Naming it adds it."];
}

export const named = (category) => h("bdi", { title: category?.description ?? category?.name }, category?.name ?? "–");
export const place = ({ image, region_id }) => `${image} · region ${region_id}`;
export const said = ({ action, category }) => category?.name ?? { skip: "skipped", remove: "not an object", move: "another box" }[action];

function labels({ given, suggested }) {
  const line = (term, category, tone) => [h("dt", term), h(`dd.${tone}`, named(category))];
  const differs = given && suggested && given.name !== suggested.name;
  return h("dl.labels", given && line("Given", given, "given"), line("Suggested", suggested, differs ? "differs" : "suggested"));
}

const verb = ({ decision, given }) => (decision.action === "change" && decision.category.name === given?.name ? "keep" : decision.action);
const VERBS = { accept: "accepted: ", change: "changed: ", keep: "kept: ", skip: "", remove: "" };
export const outcome = (region) => VERBS[verb(region)] + said(region.decision);

/** Somebody else's decision bears their name. */
function stamp(region, me) {
  const { decision } = region;
  if (!decision) return region.gone && h("span.stamp", { "data-action": "skip" }, "no longer in the dataset");
  const text = decision.author && decision.author !== me ? `${decision.author}: ${said(decision)}` : outcome(region);
  return h("span.stamp", { "data-action": verb(region), title: text }, text);
}

export const cardText = (region, me) => [h("span.score", score(region)), flag(region)[0] && h("span.flag", flag(region)[0]), stamp(region, me), labels(region)];

/** The second click of a double click would land on the next region. */
export const keyed = (key, text, onclick, attributes) =>
  button([h("kbd", { "aria-hidden": "true" }, key), h("span", text)], (event) => event.detail > 1 || onclick(), { class: "keyed", "aria-keyshortcuts": key, ...attributes });

/** `press(key)` does what that key does. */
export function detail(region, me, picture, whole, press) {
  const action = (key, text, attributes) => keyed(key, text, () => press(key.toLowerCase()), attributes);
  const other = ({ category, confidence }, index) => action(String(index + 1), [named(category), h("span.muted", ` ${percent(confidence)}`)]);
  return [
    h("div.large", picture, stamp(region, me), h("div.row", action("E", "Edit boxes"), action("W", whole ? "Close up" : "Whole photo"))),
    h("p.muted", place(region)),
    h("div.verdict", labels(region), h("div", h("p.strong", score(region)), badge(region.status, region.status === "unsure" ? "not verified" : region.status))),
    region.error && h("p.error", region.error),
    flag(region)[1] && h("p.flagged", flag(region)[1]),
    region.note && h("p.muted", region.note),
    h(
      "div.actions",
      region.suggested && action("A", ["Accept ", named(region.suggested)], { class: "keyed primary" }),
      region.given && action("K", ["Keep ", named(region.given)]),
      action("C", "Change…"),
      region.better && !region.move && action("F", "Take the better box"),
      action("X", region.repeats ? "Remove it" : "Not an object"),
      action("S", "Skip"),
    ),
    region.alternatives.length > 0 && [h("p.muted", "Or else"), h("div.actions", region.alternatives.map(other))],
  ];
}
