// One region's dialogue, round by round.

import { h, percent } from "./dom.js";

/** A check names its view where that is not the round's usual one. */
function check({ label, yes, view }, usualView) {
  const [state, word] = yes === null ? ["unsure", "no answer"] : yes >= 0.5 ? ["verified", "yes"] : ["failed", "no"];
  const sure = yes === null ? "" : ` ${percent(Math.max(yes, 1 - yes))}`;
  return h("span.check", h("bdi", label), "? ", h("b", { "data-state": state }, word + sure), view && view !== usualView && h("span.muted", ` (${view})`));
}

function turn(who, view, ...said) {
  return h("div.turn", h("span.muted", { title: view && `It saw the ${view} view` }, who), h("div", said));
}

function round({ round, label, agent_view, verifier_view, replies, checks }) {
  const answer = h("bdi.strong", label ?? "no name");
  const written = replies.length > 0 && h("details", h("summary", "What it wrote"), replies.map((reply) => h("pre", reply)));
  const verdicts = checks.length > 0 && turn("Verifier", verifier_view, checks.map((asked) => check(asked, verifier_view)));
  // The first guess comes before its checks. In a later round without the agent, the answer follows from them.
  const proposal = agent_view ? turn("Agent", agent_view, answer, written) : round === 0 && turn("Guess", null, answer);
  const turns = proposal ? [proposal, verdicts] : [verdicts, turn("Answer", null, answer)];
  return h("li", h("span.round", `Round ${round}`), h("div", turns));
}

export function dialogue({ rounds, alternatives, error, note }) {
  const others = alternatives.map(({ label, confidence }) => h("span.check", h("bdi", label), h("span.muted", ` ${percent(confidence)}`)));
  return [
    error && h("p.error", error),
    note && h("p.muted", note),
    h("ol.rounds", rounds.map(round), others.length > 0 && h("li", h("span.round", "Or else"), h("div", others))),
  ];
}
