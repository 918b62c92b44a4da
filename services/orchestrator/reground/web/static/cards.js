// A region under review: small on the contact sheet, large beside it.

import { badge, button, h, percent } from "./dom.js";

const VERBS = { accept: "accepted", change: "changed", keep: "kept", skip: "skipped" };

const score = ({ doubt, confidence, status }) =>
  status === "failed" ? "" : doubt === null ? `${percent(confidence)} sure` : `${percent(doubt)} doubt`;

function labels({ given, suggested }) {
  const line = (term, choice, tone) => [h("dt", term), h(`dd.${tone}`, { title: choice?.label }, h("bdi", choice?.label ?? "–"))];
  const differs = given && suggested && given.label !== suggested.label;
  return h("dl.labels", given && line("Given", given, "given"), line("Suggested", suggested, differs ? "differs" : "suggested"));
}

export const outcome = ({ action, label }) => VERBS[action] + (label && action !== "skip" ? `: ${label}` : "");

const stamp = ({ decision }) => decision && h("span.stamp", { "data-action": decision.action }, outcome(decision));

export const cardContent = (region, picture) => [picture, h("span.score", score(region)), stamp(region), labels(region)];

export const keyed = (key, text, onclick, attributes) =>
  button([h("kbd", { "aria-hidden": "true" }, key), h("span", text)], onclick, { class: "keyed", "aria-keyshortcuts": key, ...attributes });

/** `press(key)` does what that key does. */
export function detail(region, picture, whole, press) {
  const action = (key, text, attributes) => keyed(key, text, () => press(key.toLowerCase()), attributes);
  const other = ({ label, confidence }, index) => action(String(index + 1), [h("bdi", label), h("span.muted", ` ${percent(confidence)}`)]);
  return [
    h("div.large", picture, stamp(region), action("W", whole ? "Close up" : "Whole photo")),
    h("p.muted", `${region.image} · region ${region.region_id}`),
    h("div.verdict", labels(region), h("div", h("p.strong", score(region)), badge(region.status))),
    region.error && h("p.error", region.error),
    h(
      "div.actions",
      region.suggested && action("A", ["Accept ", h("bdi", region.suggested.label)], { class: "keyed primary" }),
      region.given && action("K", ["Keep ", h("bdi", region.given.label)]),
      action("C", "Change…"),
      action("S", "Skip"),
    ),
    region.alternatives.length > 0 && [h("p.muted", "Or else"), h("div.actions", region.alternatives.map(other))],
  ];
}
