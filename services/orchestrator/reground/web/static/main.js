// The address's fragment picks the screen. A screen gets a signal that fires when the user leaves it.

import { getJson } from "./api.js";
import { attempt, errorLine, fill, loadingLine } from "./dom.js";
import { jobsScreen, reportScreen } from "./jobs.js";
import { reviewScreen } from "./review.js";
import { tryScreen } from "./try.js";

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let leaving;

async function screen(signal) {
  const { only_run } = await getJson("web/about", { signal });
  if (only_run) return reviewScreen(only_run, signal);
  const [, name, id] = location.hash.match(/^#\/(jobs|review)(?:\/([\w-]+))?$/) ?? [];
  nav.hidden = false;
  for (const link of nav.children) link.ariaCurrent = link.hash === (name ? "#/jobs" : "#/try") ? "page" : null;
  if (id) return (name === "review" ? reviewScreen : reportScreen)(id, signal);
  return (name ? jobsScreen : tryScreen)(signal);
}

function route() {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const problem = errorLine();
  fill(main, problem, loadingLine());
  attempt(problem, async () => {
    const element = await screen(signal);
    if (!signal.aborted) fill(main, element);
  });
}

addEventListener("hashchange", route);
route();
