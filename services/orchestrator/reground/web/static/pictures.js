// Pictures need the key, so they are fetched, a few at a time: a save must never wait for a free connection.

import { getBlob } from "./api.js";
import { fill, h, showBlob } from "./dom.js";

const AT_ONCE = 3;

export function createPictures(base, signal) {
  const pictures = new Map();
  let queue = [], running = 0;

  async function pump() {
    if (running >= AT_ONCE || signal.aborted) return;
    running++;
    for (let path; !signal.aborted && (path = queue.shift()); ) {
      const picture = pictures.get(path);
      if (!picture || picture.started) continue;
      picture.started = true;
      await getBlob(`${base}/pictures/${path}`, { signal }).then(picture.resolve, (error) => {
        if (!error.status) pictures.delete(path);
        picture.resolve(error);
      });
    }
    running--;
  }

  function want(path, first) {
    if (!pictures.has(path)) pictures.set(path, Promise.withResolvers());
    queue[first ? "unshift" : "push"](path);
    pump();
    return pictures.get(path).promise;
  }

  return {
    /** Fetch these, each photo's regions together so that the server decodes it once, and forget the others. */
    keep(...pages) {
      const ids = pages.flatMap((regions) => [...Map.groupBy(regions, (region) => region.image).values()].flat().map(({ id }) => String(id)));
      for (const path of pictures.keys()) if (!ids.includes(path)) pictures.delete(path);
      queue = [];
      for (const id of ids) want(id);
    },
    /** An element that gets the picture, or the reason why there is none. */
    view(region, { whole = false, first = false } = {}) {
      const image = h("img", { alt: `Region ${region.region_id} of ${region.image}` });
      const element = h("div.picture");
      want(region.id + (whole ? "?whole=true" : ""), first).then(async (blob) => {
        if (blob instanceof Error) return fill(element, h("p.muted", blob.message));
        await showBlob(image, blob);
        fill(element, image);
      });
      return element;
    },
  };
}
