// A photo to draw on. Every coordinate here is a pixel of the upright original, whatever size it is shown at.

import { fill, h, percent, showBlob, svg } from "./dom.js";

const COLOURS = ["#ffd23f", "#3fd8ff", "#ff7ac6", "#7dff8a", "#ff9a4d", "#c4a1ff"];
const SMALLEST_DRAG = 5;

export const colourOf = (index) => COLOURS[index % COLOURS.length];

const pointsOf = ({ polygon, box_xyxy: [x1, y1, x2, y2] = [] }) => polygon ?? [x1, y1, x2, y1, x2, y2, x1, y2];
const outline = (region, colour) =>
  ["shadow", "line"].map((part) => svg(`polygon.${part}`, { points: pointsOf(region).join(" "), style: { color: colour } }));

export function createStage(onDraw) {
  const image = h("img", { alt: "The photo", draggable: "false" });
  const heat = h("canvas", { hidden: true });
  const [shapes, draft] = [svg("g"), svg("g")];
  const overlay = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" }, shapes, draft);
  const tags = h("div.tags");
  const element = h("div.stage", image, heat, overlay, tags);
  let width, height, start;

  function boxTo(event) {
    const shown = image.getBoundingClientRect();
    const span = (from, to, edge, length, pixels) =>
      [Math.min(from, to), Math.max(from, to)].map((at) => Math.round(Math.min(Math.max((at - edge) / length, 0), 1) * pixels));
    const [x1, x2] = span(start.clientX, event.clientX, shown.left, shown.width, width);
    const [y1, y2] = span(start.clientY, event.clientY, shown.top, shown.height, height);
    return { box_xyxy: [x1, y1, x2, y2] };
  }

  element.onpointerdown = (event) => {
    if (event.button) return;
    start = event;
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => start && fill(draft, outline(boxTo(event), "#fff"));
  element.onpointerup = (event) => {
    if (start && ["clientX", "clientY"].every((axis) => Math.abs(event[axis] - start[axis]) >= SMALLEST_DRAG)) onDraw(boxTo(event));
  };
  element.onlostpointercapture = () => {
    start = null;
    fill(draft);
  };

  const place = (x, y) => ({ left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%` });

  function tag(region, text, colour) {
    const points = pointsOf(region);
    const corners = points.flatMap((x, at) => (at % 2 ? [] : [[x, points[at + 1]]]));
    const [x, y] = corners.reduce((top, corner) => (corner[1] < top[1] ? corner : top)).map((at) => Math.max(at, 0));
    return h("span.tag", { style: { ...place(x, y), background: colour, "max-width": `${100 - (100 * x) / width}%` } }, text);
  }

  function paint(rows) {
    [heat.width, heat.height] = [rows[0].length, rows.length];
    const pixels = rows.flat().flatMap((value) => [255 * Math.min(1, 2 * value), 230 * value ** 2, 30 * (1 - value), 255 * (0.5 + 0.15 * value)]);
    heat.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), heat.width), 0, 0);
  }

  return {
    element,
    async load(blob, sizeWh) {
      await showBlob(image, blob);
      [width, height] = sizeWh;
      overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
      element.style.setProperty("--ratio", width / height);
    },
    /** `regions` are `{region, result}`. A location hides them. */
    show(regions, location) {
      heat.hidden = !location;
      if (location) {
        paint(location.heat_map);
        fill(shapes, outline(location, "#fff"));
        const text = `${location.phrase} · ${percent(location.present)}`;
        return fill(tags, tag(location, text, "#fff"), h("span.point", { style: place(...location.point_xy) }));
      }
      const text = (result) => (result?.label ? ` ${result.label}${result.status === "verified" ? "" : "?"}` : "");
      fill(shapes, regions.map(({ region }, index) => outline(region, colourOf(index))));
      fill(tags, regions.map(({ region, result }, index) => tag(region, `${index + 1}${text(result)}`, colourOf(index))));
    },
  };
}
