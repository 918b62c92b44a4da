// Choosing a path on the server: in its data folder, or in an archive that is uploaded here.

import { call, getJson } from "./api.js";
import { attempt, button, count, errorLine, fill, h } from "./dom.js";
import { openDialog } from "./fields.js";

const ARCHIVES = ".zip,.tar,.gz,.tgz,.bz2,.xz";
const gigabytes = (bytes) => `${bytes / 1e9} GB`;

/** It gives the upload's path. */
async function upload(file, show, signal) {
  if (!file.size) throw new Error("The file is empty.");
  const { id, path, piece_bytes } = await getJson("uploads", { json: { name: file.name, bytes: file.size }, signal });
  for (let offset = 0; offset < file.size; offset += piece_bytes) {
    show(`Sending ${file.name}…`, offset / file.size);
    await call(`uploads/${id}?offset=${offset}`, { method: "PUT", body: file.slice(offset, offset + piece_bytes), signal });
  }
  show(`Unpacking ${file.name}…`, 1);
  await call(`uploads/${id}/unpack`, { method: "POST", signal });
  return path;
}

function uploader(limits, problem, signal, onUploaded) {
  const [words, bar] = [h("p.muted"), h("progress", { "aria-label": "Upload", max: 1, hidden: true })];
  const input = h("input", { type: "file", accept: ARCHIVES, hidden: true, "aria-label": "Archive" });
  const choose = button("Upload an archive…", () => choose.ariaBusy || input.click());
  const rest = () => {
    fill(words, `A zip or tar file of up to ${gigabytes(limits.archive_bytes)}, with up to ${gigabytes(limits.unpacked_bytes)} and ${count(limits.files, "file")} in it, and no links.`);
    [bar.hidden, input.value] = [true, ""];
  };
  const show = (text, value) => {
    fill(words, text);
    Object.assign(bar, { value, hidden: false });
  };
  input.onchange = () => attempt(problem, async () => onUploaded(await upload(input.files[0], show, signal)), choose).then(rest);
  rest();
  return h("div.stack", h("div.row", choose, input), words, bar);
}

/** `onChosen` gets a folder's path or, with `files`, also an annotation file's. */
export function choosePath({ title, start = "", files = true }, onChosen) {
  const [place, list, problem, uploading] = [h("span.strong"), h("ul"), errorLine(), h("div")];
  const closing = new AbortController();
  const { signal } = closing;
  let path = "";

  const chosen = (choice) => {
    dialog.close();
    onChosen(choice);
  };
  const up = button("↑ Up", () => go(path.split("/").slice(0, -1).join("/")));
  const take = button("Use this folder", () => chosen(path || "."), { class: "primary last" });
  const item = (text, onclick) => h("li", button(text, onclick));

  async function show(wanted) {
    const [listing, uploads] = await Promise.all([getJson(`data?${new URLSearchParams({ path: wanted })}`, { signal }), getJson("uploads", { signal })]);
    path = wanted;
    const within = (name) => (path ? `${path}/${name}` : name);
    fill(place, path || "The server's data folder");
    up.disabled = !path;
    fill(
      list,
      listing.folders.map((name) => item(`${name}/`, () => go(within(name)))),
      files && listing.files.map((name) => item(name, () => chosen(within(name)))),
      !path && uploads.paths.map((name) => item(`${name}/`, () => go(name))),
      listing.others > 0 && h("li.muted", `${count(listing.others, "other file")}, such as images`),
    );
    if (!list.children.length) fill(list, h("li.muted", "Nothing is here."));
    if (files && !uploading.children.length) fill(uploading, uploader(uploads, problem, signal, chosen));
  }

  const go = (wanted) => attempt(problem, () => show(wanted));
  const dialog = openDialog("browser", title, h("div.row", up, place, take), list, uploading, problem);
  dialog.addEventListener("close", () => closing.abort());
  attempt(problem, () => show(start).catch(() => show("")));
}
