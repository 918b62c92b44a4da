// Pictures need the key, so they are fetched, a few at a time: a save must never wait for a free connection.

import { getBlob } from "./api.js";
import { fill, h, showBlob } from "./dom.js";

const [AT_ONCE, GIVE_UP_SECONDS, KEPT, REFUSAL_MS] = [3, 30, 200, 10_000];

/** A picture shows the region's new box, if it has one, and otherwise any box that it is compared with. */
export function pathOf({ id, move, better, repeats }, whole) {
  const [name, box] = move ? ["moved", move.to_xyxy] : ["other", better ?? repeats?.box_xyxy ?? []];
  const query = new URLSearchParams([...box.map((value) => [name, value]), ...(whole ? [["whole", true]] : [])]);
  return query.size ? `${id}?${query}` : id;
}

export function createPictures(base, signal) {
  /** By path, the most recently wanted last. Each has its `blob` or `error`, and the `views` that wait for it. */
  const pictures = new Map();
  let queue = [], running = 0;

  async function paint({ blob, error }, view) {
    const content = blob ? h("img", { alt: view.dataset.alt, draggable: "false" }) : h("p.muted", error.message);
    if (blob) await showBlob(content, blob);
    fill(view, content).dispatchEvent(new Event("shown", { bubbles: true }));
  }

  async function pump() {
    if (running >= AT_ONCE) return;
    running++;
    for (let path; !signal.aborted && (path = queue.shift()); ) {
      const picture = pictures.get(path);
      if (!picture || picture.blob || picture.error || picture.loading) continue;
      picture.loading = true;
      try {
        picture.blob = await getBlob(`${base}/pictures/${path}`, { signal, seconds: GIVE_UP_SECONDS });
      } catch (error) {
        Object.assign(picture, { error, again: error.status === 422 ? Date.now() + REFUSAL_MS : 0 });
      }
      picture.loading = false;
      for (const view of picture.views) paint(picture, view);
      if (picture.blob) picture.views = [];
    }
    running--;
  }

  function want(path, first) {
    const picture = pictures.get(path) ?? { views: [] };
    pictures.delete(path);
    pictures.set(path, picture);
    if (pictures.size > KEPT) pictures.delete(pictures.keys().next().value);
    queue[first ? "unshift" : "push"](path);
    queueMicrotask(pump);
    return picture;
  }

  return {
    /** Fetch these next: the first few, and then each photo's regions together, so that the server decodes it once. */
    prefer(regions) {
      queue = [];
      const grouped = [...Map.groupBy(regions, (region) => region.image).values()].flat();
      for (const region of [...regions.slice(0, AT_ONCE), ...grouped]) want(pathOf(region));
    },
    /** Ask again for those that failed and are on the screen. */
    retry() {
      for (const [path, picture] of [...pictures]) {
        picture.views = picture.views.filter((view) => view.isConnected);
        if (!picture.error || picture.again > Date.now()) continue;
        picture.error = null;
        if (picture.views.length) want(path);
      }
    },
    /** An element that gets the picture, or the reason why there is none, and then fires "shown". */
    view(region, { whole = false, first = false } = {}) {
      const view = h("div.picture", { "data-alt": `Region ${region.region_id} of ${region.image}` });
      const picture = want(pathOf(region, whole), first);
      if (!picture.blob) picture.views.push(view);
      if (picture.blob || picture.error) paint(picture, view);
      return view;
    },
  };
}
