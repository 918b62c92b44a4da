// Acts on their way to the run folder. An act is what one key press did: some decisions, or an undo.
// Until the server has it, it is also in the browser's storage, so it outlasts a stopped server and a closed tab.

import { getJson } from "./api.js";

const [RETRY_MS, SLOW_MS, GIVE_UP_SECONDS] = [2000, 4000, 15];

export const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** `onChange()` follows each step, and `onSaved(act, outcome)` each act that the server has taken. */
export function createOutbox(base, runKey, signal, onChange, onSaved) {
  const prefix = `reground.acts.${runKey}.`;
  const stored = Object.keys(localStorage).filter((key) => key.startsWith(prefix)).sort();
  // An act with `standing` met somebody else's decision, and one with `refusal` was refused. Both wait for the user.
  const acts = stored.map((key) => JSON.parse(localStorage[key]));
  const isHeld = (act) => Boolean(act.standing || act.refusal);
  const subject = ({ region, action }) => `${region.id} ${action === "move" ? "box" : "label"}`;
  let sending, retry, clock = 0;

  function store(act) {
    act.key ??= `${prefix}${(clock = Math.max(Date.now(), clock + 1))}.${newId()}`;
    if (!acts.includes(act)) acts.push(act);
    try {
      localStorage.setItem(act.key, JSON.stringify(act));
    } catch {
      outbox.storageFull = true;
    }
  }

  function forget(act) {
    if (acts.includes(act)) acts.splice(acts.indexOf(act), 1);
    localStorage.removeItem(act.key);
  }

  function settle(act, outcome) {
    // Only the user's last word on a region is worth a question.
    const subjects = act.decisions.map(subject);
    for (const held of outbox.held()) if (held.standing && subjects.includes(subject(held.decisions[0]))) forget(held);
    for (const decision of act.decisions) {
      const standing = outcome.conflicts[decision.id];
      if (standing) store({ author: act.author, decisions: [decision], undo: [], standing });
    }
    for (const held of outbox.held()) if (held.decisions.some(({ id }) => act.undo.includes(id))) forget(held);
    forget(act);
    onSaved(act, outcome);
  }

  function fail(error) {
    outbox.error = error;
    onChange();
  }

  async function send() {
    for (let act; (act = outbox.waiting()[0]); ) {
      const decisions = act.decisions.map(({ region, ...decision }) => ({ ...decision, seen: region.seen }));
      const slow = setTimeout(fail, SLOW_MS, new Error("The server does not answer."));
      try {
        const json = { author: act.author, decisions, undo: act.undo };
        const outcome = await getJson(`${base}/decisions`, { json, seconds: GIVE_UP_SECONDS });
        outbox.error = null;
        settle(act, outcome);
      } catch (error) {
        if (error.status !== 422) {
          if (!signal.aborted) retry = setTimeout(outbox.flush, RETRY_MS);
          return fail(error);
        }
        outbox.error = null;
        store(Object.assign(act, { refusal: error.message }));
      } finally {
        clearTimeout(slow);
      }
      onChange();
    }
  }

  const outbox = {
    error: null,
    storageFull: false,
    /** It grows with each act. */
    edition: 0,
    waiting: () => acts.filter((act) => !isHeld(act)),
    held: () => acts.filter(isHeld),
    /** How many decisions the run does not have yet. */
    unsaved: (some = acts) => some.reduce((sum, act) => sum + act.decisions.length + act.undo.length, 0),
    flush() {
      clearTimeout(retry);
      return (sending ??= send().finally(() => (sending = null)));
    },
    put(act) {
      outbox.edition++;
      store({ decisions: [], undo: [], ...act });
      onChange();
      outbox.flush();
    },
    /** Send a held act again, in full knowledge of the decision that it met. */
    insist(act) {
      forget(act);
      const decisions = act.decisions.map((decision) => ({ ...decision, based_on: act.standing?.id ?? decision.based_on }));
      outbox.put({ author: act.author, decisions, undo: act.undo });
    },
    discard(act) {
      forget(act);
      onChange();
    },
  };
  addEventListener("beforeunload", (event) => outbox.error && outbox.waiting().length && event.preventDefault(), { signal });
  signal.addEventListener("abort", () => clearTimeout(retry));
  return outbox;
}
