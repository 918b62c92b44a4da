// How to get a review's labels out.

import { getBlob } from "./api.js";
import { attempt, button, errorLine, fill, h, saveBlob } from "./dom.js";

export function exportHelp(base, command, flush) {
  const problem = errorLine();
  const copy = button("Copy the command", () =>
    attempt(problem, async () => {
      await navigator.clipboard.writeText(command);
      fill(copy, "Copied");
    }),
  );
  const download = button("Download as JSON lines", () =>
    attempt(problem, () => flush().then(() => getBlob(`${base}/results`)).then((blob) => saveBlob(blob, "results.jsonl")), download),
  );
  // The clipboard is closed to pages that come over plain HTTP from another computer.
  return h(
    "div.stack.export",
    h("p", "This writes a copy of your dataset with the new labels. The original stays as it is."),
    h("pre", command),
    h("div.row", isSecureContext && copy, download),
    problem,
  );
}
