// A photo with its boxes, to zoom into and drag on. Every coordinate is a pixel of the upright original.

import { fill, h, showBlob, svg } from "./dom.js";

const [SMALLEST_DRAG, GRIP, CONTEXT, NARROWEST] = [5, 9, 3, 48];
const clamp = (value, least, most) => Math.max(Math.min(value, most), least);
const areaOf = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const ordered = ([x1, y1, x2, y2]) => [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];

/** A box is `{box_xyxy, name, kind}`. `onMove` and `onDraw` get the new corners, and `onPick` a box or nothing. */
export function createCanvas({ onPick, onMove, onDraw }) {
  const [image, overlay] = [h("img", { alt: "The photo", draggable: "false" }), svg("svg", { "aria-hidden": "true" })];
  const element = h("div.canvas", image, overlay);
  /** `view` has the pixel that is in the middle, and the screen's pixels for one of the photo's. */
  let size = [1, 1], view = { middle: [0, 0], scale: 1 }, boxes = [], chosen, drag;

  const room = () => [element.clientWidth, element.clientHeight];
  const fitting = (width, height) => Math.min(room()[0] / width, room()[1] / height);
  const toScreen = (value, at) => (value - view.middle[at % 2]) * view.scale + room()[at % 2] / 2;

  function pixelAt({ clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top].map((value, axis) => view.middle[axis] + (value - room()[axis] / 2) / view.scale);
  }

  function look(middle, scale) {
    scale = clamp(scale, fitting(...size), Math.max(fitting(NARROWEST, NARROWEST), fitting(...size)));
    const half = room().map((length, axis) => Math.min(length / scale, size[axis]) / 2);
    view = { scale, middle: middle.map((value, axis) => clamp(value, half[axis], size[axis] - half[axis])) };
    paint();
  }

  function paint() {
    const [x, y] = [0, 0].map(toScreen);
    Object.assign(image.style, { left: `${x}px`, top: `${y}px`, width: `${size[0] * view.scale}px`, height: `${size[1] * view.scale}px` });
    const [left, top] = room().map((length, axis) => view.middle[axis] - length / 2 / view.scale);
    const [right, bottom] = [2 * view.middle[0] - left, 2 * view.middle[1] - top];
    const inView = boxes.filter(({ box_xyxy: [x1, y1, x2, y2] }) => x2 > left && x1 < right && y2 > top && y1 < bottom);
    const place = (corners) => {
      const [x1, y1, x2, y2] = corners.map(toScreen);
      return { x: x1, y: y1, width: x2 - x1, height: y2 - y1 };
    };
    const shape = ({ box_xyxy, name, kind }, isChosen) => {
      const at = place(box_xyxy);
      const grips = isChosen && [0, 0.5, 1].flatMap((u) => [0, 0.5, 1].map((v) => (u !== 0.5 || v !== 0.5) && svg("circle", { cx: at.x + u * at.width, cy: at.y + v * at.height, r: 4 })));
      const text = name && (isChosen || at.width > 48) && svg("text", { x: at.x + 2, y: Math.max(at.y - 6, 12) }, name);
      return svg(`g.${isChosen ? "chosen" : kind}`, svg("rect.shadow", at), svg("rect", at), text, grips);
    };
    const active = drag?.box_xyxy ? { name: drag.sides && chosen.name, box_xyxy: drag.box_xyxy } : chosen;
    fill(overlay, inView.filter((box) => box !== chosen || (drag?.box_xyxy && !drag.sides)).map((box) => shape(box)), active && shape(active, true));
  }

  /** Which of the chosen box's four numbers a drag from here changes: an edge's, a corner's or all. */
  function sidesAt(point) {
    if (!chosen) return null;
    const [box, grip] = [chosen.box_xyxy, GRIP / view.scale];
    if (point.some((value, axis) => value < box[axis] - grip || value > box[axis + 2] + grip)) return null;
    const inward = (axis) => Math.min(grip, (box[axis + 2] - box[axis]) / 3);
    const sides = box.map((value, at) => (point[at % 2] - value) * (at < 2 ? 1 : -1) < inward(at % 2));
    return sides.includes(true) ? sides : [true, true, true, true];
  }

  function shifted(box, sides, steps) {
    if (!sides.includes(false)) steps = steps.map((step, axis) => clamp(step, -box[axis], size[axis] - box[axis + 2]));
    return ordered(box.map((value, at) => (sides[at] ? clamp(Math.round(value + steps[at % 2]), 0, size[at % 2]) : value)));
  }

  element.onpointerdown = (event) => {
    if (event.button) return;
    const start = pixelAt(event);
    drag = { start, sides: !event.shiftKey && sidesAt(start) };
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    const point = pixelAt(event);
    if (!drag) {
      const [west, north, east, south] = (!event.shiftKey && sidesAt(point)) || [];
      const way = (north ? "n" : south ? "s" : "") + (west ? "w" : east ? "e" : "");
      return void (element.style.cursor = west && east ? "move" : way ? `${way}-resize` : "");
    }
    const steps = point.map((value, axis) => value - drag.start[axis]);
    if (!drag.box_xyxy && Math.hypot(...steps) * view.scale < SMALLEST_DRAG) return;
    const drawn = () => ordered([...drag.start, ...point].map((value, at) => clamp(Math.round(value), 0, size[at % 2])));
    drag.box_xyxy = drag.sides ? shifted(chosen.box_xyxy, drag.sides, steps) : drawn();
    paint();
  };
  element.onpointerup = () => {
    if (!drag) return;
    const { start: [x, y], box_xyxy: box, sides } = drag;
    drag = null;
    if (box) return Math.min(box[2] - box[0], box[3] - box[1]) >= 1 && (sides ? onMove : onDraw)(box);
    // Each click on boxes that overlap takes the next larger one.
    const under = boxes.filter(({ box_xyxy: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2).sort((a, b) => areaOf(a.box_xyxy) - areaOf(b.box_xyxy));
    onPick(under[(under.indexOf(chosen) + 1) % under.length]);
  };
  element.onlostpointercapture = () => {
    drag = null;
    paint();
  };
  element.onwheel = (event) => {
    event.preventDefault();
    const before = view.scale;
    const point = pixelAt(event);
    look(view.middle, before * 2 ** clamp(-event.deltaY / 200, -1, 1));
    look(point.map((value, axis) => value + ((view.middle[axis] - value) * before) / view.scale), view.scale);
  };
  new ResizeObserver(() => element.clientWidth && look(view.middle, view.scale)).observe(element);

  return {
    element,
    get isDragging() {
      return Boolean(drag);
    },
    async load(blob, sizeWh) {
      await showBlob(image, blob);
      size = sizeWh;
      look([0, 0], 0);
    },
    show(all, one) {
      [boxes, chosen] = [all, one];
      paint();
    },
    /** Between the whole photo and a close-up of the chosen box. */
    toggleZoom() {
      if (view.scale > fitting(...size) * 1.01) return look([0, 0], 0);
      const [x1, y1, x2, y2] = chosen?.box_xyxy ?? [0.45 * size[0], 0.45 * size[1], 0.55 * size[0], 0.55 * size[1]];
      look([(x1 + x2) / 2, (y1 + y2) / 2], fitting(CONTEXT * (x2 - x1), CONTEXT * (y2 - y1)));
    },
    pan: (steps) => look(view.middle.map((value, axis) => value + (steps[axis] * room()[axis]) / 4 / view.scale), view.scale),
    /** The chosen box, a step further; with `resize`, only its lower right corner. */
    nudged: (steps, resize) => shifted(chosen.box_xyxy, [!resize, !resize, true, true], steps.map((step) => step * Math.ceil(2 / view.scale))),
  };
}
