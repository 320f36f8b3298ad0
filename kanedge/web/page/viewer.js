// A picture on a canvas, with zoom, and boxes, lines and clicks by mouse, pen or finger.
// All coordinates in and out are pixels of the full image, however small its JPEG is.
import { el, fill } from "./dom.js";

const TAP = 6; // screen pixels that a tap may wander
const YELLOW = "#ffd84d";

export class Viewer {
  #scene = null;
  #zoom = { times: 1, x: 0, y: 0 };
  #pointers = new Map();
  #drag = null;
  #tool = null;

  // `drawn(tool, points)` gets x0, y0, x1, y1 for a box or line, and x, y for a click.
  constructor(stage, drawn) {
    this.drawn = drawn;
    this.canvas = el("canvas");
    this.notice = el("div.notice");
    this.fit = Object.assign(el("button.fit", "Fit"), { hidden: true, onclick: () => this.reset() });
    stage.prepend(this.canvas, this.notice, this.fit);
    new ResizeObserver(() => this.#paint()).observe(stage);
    this.canvas.onpointerdown = (event) => this.#down(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#up(event);
    // Chromium takes a quick drag for a fling, and would swallow the next tap to stop it.
    this.canvas.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.#scale(Math.exp(-event.deltaY / 500), this.#at(event));
    };
  }

  set tool(name) {
    this.#tool = name;
    this.canvas.classList.toggle("drawing", Boolean(name));
  }

  // `scene` has image and size. It may have boxes, clicks, outlines, callipers, labels, and
  // aspect, which is a pixel's height over its width.
  show(scene) {
    if (this.#scene?.image !== scene.image) this.#scene?.image.close();
    if (String(this.#scene?.size) !== String(scene.size)) this.#zoom = { times: 1, x: 0, y: 0 };
    this.#scene = scene;
    fill(this.notice);
    this.#paint();
  }

  blank(...message) {
    this.#scene?.image.close();
    this.#scene = this.#drag = null;
    fill(this.notice, message);
    this.reset();
  }

  reset() {
    this.#zoom = { times: 1, x: 0, y: 0 };
    this.#paint();
  }

  #at(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #placing() {
    const { size, aspect = 1 } = this.#scene, { clientWidth, clientHeight } = this.canvas;
    const [width, height] = [size[0], size[1] * aspect];
    const scale = Math.min(clientWidth / width, clientHeight / height) * this.#zoom.times;
    const spare = [clientWidth - width * scale, clientHeight - height * scale];
    const [x, y] = [this.#zoom.x, this.#zoom.y].map((shift, axis) => {
      const reach = Math.max(0, -spare[axis] / 2);
      return Math.min(reach, Math.max(-reach, shift));
    });
    Object.assign(this.#zoom, { x, y });
    return { across: scale, down: scale * aspect, left: spare[0] / 2 + x, top: spare[1] / 2 + y };
  }

  #inImage([x, y]) {
    const { across, down, left, top } = this.#placing();
    return [(x - left) / across, (y - top) / down];
  }

  #scale(by, [x, y], [right, down] = [0, 0]) {
    const zoom = this.#zoom, times = Math.min(32, Math.max(1, zoom.times * by));
    const [fromX, fromY] = [x - this.canvas.clientWidth / 2, y - this.canvas.clientHeight / 2];
    zoom.x = fromX - ((fromX - zoom.x) * times) / zoom.times + right;
    zoom.y = fromY - ((fromY - zoom.y) * times) / zoom.times + down;
    zoom.times = times;
    this.#paint();
  }

  #down(event) {
    if (!this.#scene) return;
    const at = this.#at(event);
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, at);
    const draws = this.#tool && this.#pointers.size === 1 && !event.button;
    this.#drag = draws ? { from: at, to: at } : null;
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId), at = this.#at(event);
    if (!before) return;
    this.#pointers.set(event.pointerId, at);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    const apart = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) + 1;
    const shift = at.map((value, axis) => (value - before[axis]) / this.#pointers.size);
    if (this.#drag) this.#drag.to = at;
    if (other) this.#scale(apart(at) / apart(before), at.map((v, axis) => (v + other[axis]) / 2), shift);
    else if (this.#drag && ["box", "line"].includes(this.#tool)) this.#paint();
    else this.#scale(1, at, shift);
  }

  #up(event) {
    const drag = this.#drag;
    this.#pointers.delete(event.pointerId);
    this.#drag = null;
    this.#paint();
    if (!drag || event.type === "pointercancel") return;
    const moved = Math.hypot(drag.to[0] - drag.from[0], drag.to[1] - drag.from[1]) > TAP;
    const points = [...this.#inImage(drag.from), ...this.#inImage(drag.to)];
    if (this.#tool === "box" && moved) this.drawn("box", points.map(Math.round));
    else if (this.#tool === "line" && moved) this.drawn("line", points);
    else if (!["box", "line"].includes(this.#tool) && !moved) this.drawn(this.#tool, points.slice(2).map(Math.floor));
  }

  #paint() {
    const { canvas } = this, scene = this.#scene, pen = canvas.getContext("2d", { alpha: false });
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    this.fit.hidden = this.#zoom.times === 1;
    if (!scene) return;
    const { across, down, left, top } = this.#placing();
    const on = ([x, y]) => [left + x * across, top + y * down];
    pen.drawImage(scene.image, left, top, scene.size[0] * across, scene.size[1] * down);

    const stroke = (points, colour, dash = [], closed = false) => {
      pen.beginPath();
      for (const point of points) pen.lineTo(...point);
      if (closed) pen.closePath();
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2, lineJoin: "round" }).setLineDash(dash);
      pen.stroke();
    };
    const cross = ([x, y], reach, colour, upright = true) => {
      stroke([[x - reach, y], [x + reach, y]], colour);
      if (upright) stroke([[x, y - reach], [x, y + reach]], colour);
    };
    const box = ([x0, y0], [x1, y1]) => stroke([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], "#3ddbb4", [7, 5], true);
    const calliper = (ends) => {
      stroke(ends, YELLOW, [2, 5]);
      for (const end of ends) cross(end, 6, YELLOW);
    };
    for (const line of scene.outlines ?? []) stroke(line.map(([x, y]) => on([x + 0.5, y + 0.5])), "#ff28a0", [], true);
    for (const corners of scene.boxes ?? []) box(on(corners), on(corners.slice(2)));
    for (const ends of scene.callipers ?? []) calliper(ends.map(on));
    for (const [x, y, inside] of scene.clicks ?? []) {
      const at = on([x + 0.5, y + 0.5]);
      pen.beginPath();
      pen.arc(...at, 9, 0, 2 * Math.PI);
      pen.fillStyle = inside ? "#3ddbb4" : "#ff8585";
      pen.fill();
      cross(at, 5, "#000", inside);
    }
    Object.assign(pen, { font: "600 15px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    for (const [text, ...corner] of scene.labels ?? []) {
      const [x, y] = on(corner), above = Math.max(0, y - 22);
      pen.fillStyle = "#3ddbb4";
      pen.fillRect(x - 1, above, 24, 22);
      pen.fillStyle = "#06231c";
      pen.fillText(text, x + 11, above + 12);
    }
    if (this.#drag && this.#tool === "box") box(this.#drag.from, this.#drag.to);
    if (this.#drag && this.#tool === "line") calliper([this.#drag.from, this.#drag.to]);
  }
}
