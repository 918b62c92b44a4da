// The regions that one person goes through, in the order in which they were dealt. The screen shows a page of them.
// After a decision, those that lie ahead are dealt again. The chosen region never changes under the user's hands.

export const PAGE = 24;
// So many follow the page, so that it turns at once. So many after the chosen region keep their places.
const [AHEAD, SETTLED] = [8, 2];

/** `onChange(arrived)` follows each reply; `arrived` tells that a region was chosen without the user's doing. */
export function createQueue(session, filters, onChange) {
  let asking = false, due = null, furthest = 0;

  async function ask(redeal) {
    const [began, start, regions] = [session.outbox.edition, queue.start, queue.regions];
    const size = start + PAGE + AHEAD;
    const fixed = Math.min(redeal ? Math.max(furthest + 1 + SETTLED, start) : Infinity, regions.length);
    const kept = regions.slice(start, Math.min(fixed, size));
    const elsewhere = [...regions.slice(0, start), ...regions.slice(size, fixed)];
    const passed = elsewhere.filter((region) => !region.decision || filters.show !== "open").map(({ id }) => id);
    const busy = session.outbox.waiting().length > 0;
    const reply = await session.ask({ ...filters, kept: kept.map(({ id }) => id), passed: [...passed, ...session.unsaved()], count: Math.max(size - fixed, 0) });
    if (!reply) return;

    // What the user has done meanwhile is newer than the reply.
    const isStale = busy || began !== session.outbox.edition;
    const chosen = queue.chosen;
    for (const region of kept) {
      const fresh = reply.kept[region.id];
      region.gone = !fresh;
      if (!fresh) continue;
      const { decision, move, ...answer } = fresh;
      if (!isStale) Object.assign(region, { decision, move });
      if (region !== chosen && !region.decision) Object.assign(region, answer);
    }
    const staying = regions.slice(0, redeal ? Math.max(fixed, furthest + 1 + SETTLED) : Infinity);
    const [known, listed] = [new Map(regions.map((region) => [region.id, region])), new Set(staying.map(({ id }) => id))];
    const dealt = reply.dealt.filter(({ id }) => !listed.has(id)).map((fresh) => Object.assign(known.get(fresh.id) ?? {}, fresh));
    queue.regions = [...staying.filter((region, at) => !region.gone || at <= queue.current), ...dealt];
    queue.reply = reply;
    if (!chosen) queue.choose(queue.current);
    onChange(!chosen && Boolean(queue.chosen));
  }

  const queue = {
    regions: [],
    /** A place in `regions`, or just past them when none is left. */
    current: 0,
    reply: null,
    get chosen() {
      return queue.regions[queue.current];
    },
    /** Of the page. */
    get start() {
      return Math.max(Math.floor(Math.min(queue.current, queue.regions.length - 1) / PAGE), 0) * PAGE;
    },

    choose(index) {
      queue.current = Math.min(Math.max(index, 0), queue.regions.length);
      furthest = Math.max(furthest, queue.current);
      if (queue.chosen) queue.chosen.basis = queue.chosen.decision?.id;
    },

    /** To the next region; among those to review, past any that has been decided. */
    advance() {
      const next = queue.regions.findIndex((region, at) => at > queue.current && !(filters.show === "open" && region.decision));
      queue.choose(next < 0 ? queue.regions.length : next);
    },

    /** Show these regions as they are given, and choose the first. */
    restore(regions) {
      const known = new Map(queue.regions.map((region) => [region.id, region]));
      const missing = regions.filter(({ id }) => !known.has(id));
      for (const region of regions) Object.assign(known.get(region.id) ?? {}, region);
      queue.regions.splice(queue.current, 0, ...missing);
      furthest = Math.max(furthest + missing.length, queue.current + missing.length - 1);
      queue.choose(queue.regions.findIndex(({ id }) => id === regions[0].id));
    },

    /** One request at a time: a call meanwhile makes one more. */
    async refresh(redeal = false) {
      due = due || (redeal && filters.show === "open");
      if (asking) return;
      asking = true;
      try {
        for (let next; (next = due) !== null; ) {
          due = null;
          await ask(next);
        }
      } finally {
        asking = false;
      }
    },
  };
  return queue;
}
