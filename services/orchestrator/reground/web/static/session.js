// One person's review of one run: who they are, what they have done, and what the server last said.
// It fires "status" when any of that changes, and "saved" when the server has taken an act.

import { call, getJson } from "./api.js";
import { createOutbox, newId } from "./outbox.js";

const AUTHOR = "reground.author";
const [SLOW_MS, GIVE_UP_SECONDS, IDLE_MS, REMEMBERED_ACTS] = [6000, 90, 120_000, 20];

export async function openSession(id, signal) {
  const base = `web/runs/${id}`;
  const run = await getJson(base, { signal });
  const viewer = (sessionStorage["reground.viewer"] ??= newId());
  const historyKey = `reground.history.${run.key}`;
  const history = JSON.parse(sessionStorage[historyKey] ?? "[]");
  const events = new EventTarget();
  const fire = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));
  const outbox = createOutbox(base, run.key, signal, () => fire("status"), (act, outcome) => fire("saved", { act, outcome }));
  const typed = new Set();
  let touched = Date.now();
  if (!run.author) localStorage[AUTHOR] ??= `guest ${newId().slice(0, 4)}`;

  function remember() {
    try {
      sessionStorage[historyKey] = JSON.stringify(history.slice(-REMEMBERED_ACTS));
    } catch {
      sessionStorage.removeItem(historyKey);
    }
  }

  function fail(error) {
    session.error = error;
    fire("status");
  }

  const session = {
    base,
    run,
    outbox,
    history,
    author: localStorage[AUTHOR] ?? run.author,
    /** The counts, the proof and the problems, from the last reply. */
    standing: null,
    error: null,
    on: (name, listener) => events.addEventListener(name, ({ detail }) => listener(detail)),
    rename: (name) => (session.author = localStorage[AUTHOR] = name),

    classes() {
      const listed = new Set(run.classes.map(({ name }) => name));
      const own = new Set([...(session.standing?.own_classes ?? []), ...typed]).difference(listed);
      return [...run.classes, ...[...own].map((name) => ({ name, description: null }))];
    },

    /** Regions for the screen. */
    async ask(query) {
      const slow = setTimeout(fail, SLOW_MS, new Error("The server is slow to answer."));
      try {
        const json = { viewer, author: session.author, active: Date.now() - touched < IDLE_MS, ...query };
        const reply = await getJson(`${base}/regions`, { json, signal, seconds: GIVE_UP_SECONDS });
        if (reply.version !== run.version) Object.assign(run, await getJson(base, { signal }));
        if (!outbox.waiting().length) typed.clear();
        Object.assign(session, { standing: reply, error: null });
        fire("status");
        return reply;
      } catch (error) {
        if (!signal.aborted) fail(error);
        return null;
      } finally {
        clearTimeout(slow);
      }
    },

    /** One act. Each decision is about the region as it was shown, and rests on the decision that the user saw. */
    decide(regions, action, category) {
      const { author } = session;
      const before = regions.map((region) => ({ ...region }));
      const decisions = regions.map((region) => {
        const { id, seen, image, region_id } = region;
        const decision = { id: newId(), action, category, based_on: region.basis ?? null, region: { id, seen, image, region_id } };
        Object.assign(region, { decision: { id: decision.id, action, category, author }, basis: decision.id });
        return decision;
      });
      if (action === "change") typed.add(category.name);
      history.push({ author, ids: decisions.map(({ id }) => id), before });
      remember();
      outbox.put({ author, decisions });
    },

    /** Take back this tab's last act, and give its regions as they were before it. */
    undo() {
      const act = history.pop();
      if (!act) return [];
      remember();
      outbox.put({ author: act.author, undo: act.ids });
      return act.before;
    },
  };

  for (const name of ["keydown", "pointerdown"]) addEventListener(name, () => (touched = Date.now()), { signal });
  const leave = () => call(`${base}/viewers/${viewer}`, { method: "DELETE", keepalive: true }).catch(() => {});
  addEventListener("pagehide", leave, { signal });
  signal.addEventListener("abort", leave);
  return session;
}
