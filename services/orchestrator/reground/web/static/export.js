// How to get a review's labels out.

import { getBlob } from "./api.js";
import { attempt, button, errorLine, fill, h, saveBlob } from "./dom.js";

function whatApplies({ kind, calibrated }) {
  if (kind === "audit") return "Only the labels that you decided change.";
  if (calibrated) return "It applies your decisions and, elsewhere, the verified answers.";
  return "It applies your decisions only, as this run has no calibrated threshold. Add --uncalibrated for the verified answers too.";
}

export function exportHelp(base, { export: command, ...run }, flush) {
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
    h("p", "This command writes a copy of the dataset with the new labels. ", whatApplies(run)),
    h("pre", command),
    h("div.row", isSecureContext && copy, download),
    problem,
  );
}
