// A photo to draw on. Every coordinate here is a pixel of the upright original, whatever size it is shown at.

import { fill, h, percent, showBlob, svg } from "./dom.js";

const COLOURS = ["#ffd23f", "#3fd8ff", "#ff7ac6", "#7dff8a", "#ff9a4d", "#c4a1ff"];
const SMALLEST_DRAG = 5;
// Where a tag may go, nearest first, in its own widths and heights from its region's top corner.
const STEPS = [0, -1, 1].flatMap((x) => [0, -1, 1, -2, 2, 3].map((y) => [x, y])).sort((a, b) => Math.hypot(3 * a[0], a[1]) - Math.hypot(3 * b[0], b[1]));

export const colourOf = (index) => COLOURS[index % COLOURS.length];
export const isFound = (location) => location.present >= 0.5;

const clamp = (value, most) => Math.max(Math.min(value, most), 0);
const pointsOf = ({ polygon, box_xyxy: [x1, y1, x2, y2] = [] }) => polygon ?? [x1, y1, x2, y1, x2, y2, x1, y2];
const outline = (region, colour) =>
  ["shadow", "line"].map((part) => svg(`polygon.${part}`, { points: pointsOf(region).join(" "), style: { color: colour } }));
const caption = (result) => ({ verified: result?.label, unsure: `${result?.label}?`, no_match: "no match", failed: "failed" })[result?.status];

function topCorner(region) {
  const points = pointsOf(region);
  const corners = points.flatMap((x, at) => (at % 2 ? [] : [[x, points[at + 1]]]));
  return corners.reduce((top, corner) => (corner[1] < top[1] ? corner : top));
}

export function createStage(onDraw) {
  const image = h("img", { alt: "The photo", draggable: "false" });
  const heat = h("canvas", { hidden: true });
  const [shapes, draft] = [svg("g"), svg("g")];
  const overlay = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" }, shapes, draft);
  const layer = h("div.tags");
  const element = h("div.stage", image, heat, overlay, layer);
  let width, height, start, pointer, tags = [];

  function pixelAt({ clientX, clientY }) {
    const shown = image.getBoundingClientRect();
    return [clamp((clientX - shown.left) / shown.width, 1) * width, clamp((clientY - shown.top) / shown.height, 1) * height];
  }

  function dragged() {
    const end = pixelAt(pointer);
    return { box_xyxy: [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => Math.round(pick(start[axis], end[axis])))) };
  }

  const drawDraft = () => start && fill(draft, outline(dragged(), "#fff"));

  // The first corner is kept as a pixel of the photo, so it stays put if the page scrolls.
  element.onpointerdown = (event) => {
    if (event.button) return;
    start = pixelAt((pointer = event));
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    pointer = event;
    drawDraft();
  };
  addEventListener("scroll", drawDraft);
  element.onpointerup = (event) => {
    if (!start) return;
    pointer = event;
    const region = dragged(), [x1, y1, x2, y2] = region.box_xyxy;
    if ((Math.min(x2 - x1, y2 - y1) * element.clientWidth) / width >= SMALLEST_DRAG) onDraw(region);
  };
  element.onlostpointercapture = () => {
    start = null;
    fill(draft);
  };

  /** No tag covers another. Where names have no room the tags show only numbers, and the list has the names. */
  function arrange() {
    const [room, scale] = [[element.clientWidth, element.clientHeight], element.clientWidth / width];
    for (const crowded of [false, true]) {
      layer.classList.toggle("crowded", crowded);
      const taken = [];
      const isFree = ([x, y, w, h]) => taken.every(([X, Y, W, H]) => x + w <= X || X + W <= x || y + h <= Y || Y + H <= y);
      let fits = true;
      for (const [index, size] of tags.map(({ tag }) => [tag.offsetWidth + 1, tag.offsetHeight + 1]).entries()) {
        const at = (step, axis) => clamp(clamp(Math.round(tags[index].corner[axis] * scale), room[axis] - size[axis]) + step * size[axis], room[axis] - size[axis]);
        const places = STEPS.map((steps) => [...steps.map(at), ...size]);
        const free = places.find(isFree);
        fits &&= Boolean(free);
        taken.push(free ?? places[0]);
      }
      tags.forEach(({ tag }, index) => tag.style.setProperty("translate", `${taken[index][0]}px ${taken[index][1]}px`));
      if (fits) return;
    }
  }
  new ResizeObserver(arrange).observe(element);

  const tag = (region, colour, ...text) => ({ corner: topCorner(region), tag: h("span.tag", { style: { background: colour } }, text) });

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
      let point;
      if (location) {
        const [x, y] = location.point_xy;
        paint(location.heat_map);
        fill(shapes, outline(location, "#fff"));
        tags = [tag(location, "#fff", `${location.phrase} · ${percent(location.present)}`)];
        point = h("span.point", { style: { left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%` } });
      } else {
        fill(shapes, regions.map(({ region }, index) => outline(region, colourOf(index))));
        tags = regions.map(({ region, result }, index) => tag(region, colourOf(index), index + 1, result && h("bdi", ` ${caption(result)}`)));
      }
      fill(layer, tags.map(({ tag }) => tag), point);
      arrange();
    },
  };
}
