"use strict";
// Draws what server.py sends, and sends back what is dragged. Whatever is named goes in as text, never as markup.

const SILENT_MS = 2000, RETRY_MS = 2000, DEAD_MS = 10000, ANSWER_MS = 8000, HELD_MS = 60000;
const LEAST_DRAG_PX = 12, GRIP_PX = 44, NEAR_M = 25, TOO_MANY = 1013;
const $ = (selector) => document.querySelector(selector);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const TONES = Object.fromEntries(["ink", "dim", "line", "card", "cut", "leave", "gate"].map((name) => [name, colour(name)]));
const CONFIRM = { teach: "Teach this part", gate: "Move the gate" };
const BUSY = { teach: "Learning the part…", gate: "Moving the gate…", follow: "Catching up with it…", drop: "Stopping…" };

let latest = {};  // the last message
let shown = null;  // the picture on the screen: its bitmap, number, size and scene
let drag = null;  // a box or a gate that is being drawn, or waits to be confirmed
let isHeld = false, wish = null, asked = null, answer = null;
let heardMs = performance.now(), touchedMs = 0, closeCode = null, showsAll = false;
const trees = new Map(), path = [];

const holds = () => Boolean(isHeld || drag);
const isCutOff = () => !latest.ending && (closeCode !== null || performance.now() - heardMs > SILENT_MS);
const tool = () => (latest.ending || isCutOff() ? undefined : shown?.scene.actions?.[0]);

function connect() {
  const socket = new WebSocket(`ws://${location.host}/live${location.search}`);
  // A link that dies, as Wi-Fi out of reach does, closes nothing.
  const giveUp = () => { socket.onclose({ code: 1006 }); socket.close(); };
  let isFirst = true, patience = setTimeout(giveUp, DEAD_MS);
  socket.binaryType = "arraybuffer";
  socket.onmessage = async ({ data }) => {
    clearTimeout(patience);
    patience = setTimeout(giveUp, DEAD_MS);
    const end = 4 + new DataView(data).getUint32(0);
    const message = JSON.parse(new TextDecoder().decode(data.slice(4, end)));
    if (isFirst) forget();
    isFirst = false;
    latest = message;
    heardMs = performance.now();
    const bitmap = data.byteLength > end ? await createImageBitmap(new Blob([data.slice(end)])) : null;
    take(message, bitmap);
    if (socket.readyState === WebSocket.OPEN && !message.ending) {
      socket.send(JSON.stringify({ shown: document.hidden ? null : shown?.number, holds: holds() || document.hidden, ...wish }));
    }
    wish = null;
    render();
  };
  socket.onclose = ({ code }) => {
    clearTimeout(patience);
    socket.onmessage = socket.onclose = null;
    closeCode = code;
    if (!latest.ending) setTimeout(connect, RETRY_MS);
    render();
  };
}

function forget() {
  trees.clear();
  path.length = 0;
  shown = closeCode = asked = wish = null;
  release();
}

function release() {
  drag = null;
  isHeld = false;
}

function take(message, bitmap) {
  if (message.answer) [answer, asked] = [{ ...message.answer, heardMs }, null];
  const isForgotten = heardMs - touchedMs > HELD_MS && !asked && !drag?.move;
  if (message.answer || message.ending || isForgotten) release();
  if (bitmap && !holds()) {
    shown?.bitmap.close();
    shown = { bitmap, number: message.number, size: message.size, scene: message.scene };
  }
  for (const [key, item] of Object.entries(message.map)) {
    if (key.startsWith("step")) path.push(item);
    else if (item) trees.set(key, item);
    else trees.delete(key);
  }
}

// Words and figures

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className ?? "";
  made.append(...children);
  return made;
}

function write(selector, text) {
  const target = $(selector);
  if (target.textContent !== text) target.textContent = text;
}

/** Only when they change, or a button would vanish between a press and its release. */
function list(selector, items, make) {
  const parent = $(selector), key = JSON.stringify(items);
  if (parent.key !== key) parent.replaceChildren(...items.map(make));
  parent.key = key;
}

/** The state in a word, any banner, and whether the picture is old. */
function condition() {
  const scene = latest.scene;
  if (latest.ending) return { word: "Ended", banner: ["The run has ended", latest.ending], isCalm: true, isStale: true };
  if (closeCode === TOO_MANY) return { word: "Full", banner: ["Too many viewers", "Close this page on another screen."], isStale: true };
  if (isCutOff()) return { word: "Offline", banner: ["No connection", "Nothing here is live. Check that stemline runs, and the network."], isStale: true };
  if (!scene) return { word: "Starting", banner: ["Starting", "The first run is slower to start: it compiles for this processor."], isCalm: true };
  if (scene.pause) return { word: "Starting", banner: scene.pause, isCalm: true, isStale: true };
  if (asked === "teach") return { word: "Learning", look: "held" };
  if (latest.silent_s) {
    const title = latest.is_camera ? "The camera is silent" : "stemline is busy";
    return { word: "No picture", banner: [title, `No new picture for ${latest.silent_s} s.`], isStale: true };
  }
  if (holds()) return { word: "Picture held", look: "held" };
  if (scene.warning) return { word: "Warning", banner: scene.warning };
  return scene.is_waiting ? { word: "Waiting" } : { word: latest.is_camera ? "Live" : "Playing", look: "live" };
}

function render() {
  const { word, banner, isCalm, isStale, look } = condition(), scene = latest.scene ?? {};
  write("#command", latest.command ?? "");
  write("#source", latest.source ?? "");
  write("#state", word);
  $("#state").className = look ?? "";
  document.body.classList.toggle("stale", Boolean(isStale));
  document.body.classList.toggle("held", look === "held");
  document.body.classList.toggle("unsure", isCutOff());
  $("#alarm").hidden = !banner;
  $("#alarm").className = isCalm ? "calm" : "";
  write("#alarm strong", banner?.[0] ?? "");
  write("#alarm span", banner?.[1] ?? "");
  list("#figures", scene.figures ?? [], ({ name, value, tone }) =>
    element("div", `card ${tone ?? ""}`, element("h2", "", name), element("b", "", String(value))));
  $("#rows").hidden = !scene.rows;
  list("#rows", scene.rows ?? [], row);
  $("#plan").hidden = !scene.camera;
  renderGauge(scene.gauge);
  renderTools();
  if (shown) drawPicture();
  if (scene.camera) drawMap(scene.camera);
}

function row({ title, text, tone, object_id }) {
  const item = element("li", tone, element("p", "", element("strong", "", title), text));
  if (object_id) item.appendChild(element("button", "", "Stop")).onclick = () => ask({ action: "drop", object_id });
  return item;
}

function renderGauge(gauge) {
  $("#gauge").hidden = !gauge;
  if (!gauge) return;
  write("#gauge b", gauge.value);
  write("#gauge span", gauge.unit);
  write("#gauge small", gauge.text);
  for (const name of ["before", "after"]) $(`#${name}`).style.width = `${100 * gauge.shares[name]}%`;
  $("#target").hidden = gauge.shares.target === null;
  $("#target").style.left = `${100 * gauge.shares.target}%`;
}

function renderTools() {
  const action = tool(), isDrawn = Boolean(drag && !drag.move && !asked);
  const told = !drag && answer && performance.now() - answer.heardMs < ANSWER_MS ? answer : null;
  const advice = isDrawn ? "Confirm it, or drag again." : shown?.scene.prompt;
  $("#tools").hidden = !shown?.scene.prompt || Boolean(latest.ending);
  write("#prompt", !action ? "" : asked ? BUSY[asked] : told?.text ?? advice);
  $("#prompt").className = told && !told.granted && !asked ? "refused" : "";
  $("#picture").className = action ? "drawable" : "";
  $("#confirm").hidden = $("#cancel").hidden = !(action && isDrawn);
  write("#confirm", CONFIRM[action] ?? "");
  $("#hold").hidden = !action || action === "gate" || Boolean(drag || asked);
  write("#hold", isHeld ? "Go on" : "Hold picture");
}

// Drawing

/** A canvas's pen in CSS pixels, on a cleared sheet of the screen's own sharpness. */
function sheet(canvas) {
  const [width, height, pen] = [canvas.clientWidth, canvas.clientHeight, canvas.getContext("2d")];
  const sides = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== sides[0] || canvas.height !== sides[1]) [canvas.width, canvas.height] = sides;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.lineJoin = "round";
  return { pen, width, height, em: parseFloat(getComputedStyle(canvas).fontSize) };
}

/** Where the picture lies in its canvas. */
function fit() {
  const { clientWidth, clientHeight } = $("#picture"), [width, height] = shown.size;
  const scale = Math.min(clientWidth / width, clientHeight / height);
  return { scale, left: (clientWidth - scale * width) / 2, top: (clientHeight - scale * height) / 2 };
}

function trace(pen, points, isClosed) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  if (isClosed) pen.closePath();
}

/** Edged in black, to show on anything. */
function stroke(pen, tone, width, isDashed) {
  pen.setLineDash(isDashed ? [2 * width + 4, 2 * width + 4] : []);
  for (const [style, more] of [["#000", 3], [tone, 0]]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width + more });
    pen.stroke();
  }
  pen.setLineDash([]);
}

function disc(pen, [x, y], radius, fill) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = fill;
  pen.fill();
}

/** Centred on the point, but within the bounds, and left out if it would cover one that is `taken`. */
function tag(pen, text, [x, y], tone, size, bounds, taken) {
  pen.font = `700 ${size}px system-ui, sans-serif`;
  const width = Math.min(pen.measureText(text).width, 14 * size) + 0.6 * size, height = 1.35 * size;
  const left = Math.max(Math.min(x - width / 2, bounds[2] - width), bounds[0]);
  const top = Math.max(Math.min(y - height / 2, bounds[3] - height), bounds[1]);
  if (taken.some(([l, t, r, b]) => left < r && l < left + width && top < b && t < top + height)) return;
  taken.push([left, top, left + width, top + height]);
  Object.assign(pen, { fillStyle: tone, textAlign: "center", textBaseline: "middle" });
  pen.beginPath();
  pen.roundRect(left, top, width, height, 0.2 * size);
  stroke(pen, tone, 0.1);
  pen.fill();
  pen.fillStyle = "#000";
  pen.fillText(text, left + width / 2, top + height / 2 + 0.05 * size, 14 * size);
}

const corners = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
const ends = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y2]];

function drawPicture() {
  $("#frame").style.setProperty("--aspect", shown.size.join(" / "));
  const { pen, em } = sheet($("#picture")), { scale, left, top } = fit(), { shapes = [], gate } = shown.scene;
  const place = ([x, y]) => [left + scale * x, top + scale * y], bounds = [left, top, ...place(shown.size)];
  pen.drawImage(shown.bitmap, left, top, ...shown.size.map((side) => scale * side));
  pen.save();
  trace(pen, corners(bounds), true);
  pen.clip();
  const outlines = shapes.map(({ box, outline }) => (outline ?? corners([box[0], box[1], box[0] + box[2], box[1] + box[3]])).map(place));
  shapes.forEach(({ tone, is_hidden }, index) => {
    trace(pen, outlines[index], true);
    stroke(pen, TONES[tone] ?? TONES.ink, tone && !is_hidden ? 0.2 * em : 0.09 * em, is_hidden);
  });
  const taken = [];
  for (let index = shapes.length - 1; index >= 0; index--) {  // the nearest first
    const { tone, text, badge } = shapes[index], fill = TONES[tone] ?? TONES.ink;
    const [xs, ys] = [0, 1].map((axis) => outlines[index].map((point) => point[axis]));
    const x = (Math.min(...xs) + Math.max(...xs)) / 2, bottom = Math.min(Math.max(...ys), bounds[3]);
    if (badge) tag(pen, badge, [x, (Math.max(Math.min(...ys), top) + bottom) / 2], fill, 1.2 * em, bounds, taken);
    if (text) tag(pen, text, [x, bottom + 0.8 * em], fill, 0.9 * em, bounds, taken);
  }
  const isGate = tool() === "gate";
  if (gate) drawGate(pen, ends(gate).map(place), drag ? TONES.dim : TONES.gate, em, Boolean(drag));
  if (drag && isGate) drawGate(pen, ends(drag.points).map(place), TONES.gate, em);
  if (drag && !isGate) {
    trace(pen, corners(drag.points).map(place), true);
    stroke(pen, TONES.gate, 0.2 * em);
  }
  pen.restore();
}

function drawGate(pen, points, tone, em, isOld) {
  trace(pen, points);
  stroke(pen, tone, (isOld ? 0.1 : 0.25) * em, isOld);
  const [[x1, y1], [x2, y2]] = points, inset = Math.min(em / Math.hypot(x2 - x1, y2 - y1), 0.5);
  for (const share of isOld ? [] : [inset, 1 - inset]) {
    disc(pen, [x1 + share * (x2 - x1), y1 + share * (y2 - y1)], 0.9 * em, tone);
    stroke(pen, tone, 1);
  }
}

/** A cross for cut, a disc for leave and a ring for no mark; a square round one whose place is a guess. */
function drawTree(pen, [x, y], radius, mark, isUnanchored) {
  if (mark === "cut") {
    trace(pen, [[x - radius, y - radius], [x + radius, y + radius], [x, y], [x + radius, y - radius], [x - radius, y + radius]]);
    stroke(pen, TONES.cut, 0.65 * radius);
  } else {
    disc(pen, [x, y], radius * (mark ? 1.1 : 0.85), mark ? TONES.leave : TONES.card);
    if (!mark) stroke(pen, TONES.ink, 2);
  }
  if (isUnanchored) {
    trace(pen, corners([x - 2 * radius, y - 2 * radius, x + 2 * radius, y + 2 * radius]), true);
    stroke(pen, TONES.dim, 1, true);
  }
}

function drawMap([cameraX, cameraY, aheadX, aheadY]) {
  const { pen, width, height, em } = sheet($("#map")), low = [cameraX - 4, cameraY - 4], high = [cameraX + 4, cameraY + 4];
  const all = [...trees.values(), ...path], near = all.filter(([x, y]) => Math.hypot(x - cameraX, y - cameraY) < NEAR_M);
  $("#zoom").hidden = near.length === all.length;
  for (const point of showsAll ? all : near) {
    for (const axis of [0, 1]) [low[axis], high[axis]] = [Math.min(low[axis], point[axis]), Math.max(high[axis], point[axis])];
  }
  // In steps of 2 m, so that the map does not creep.
  const [west, south] = low.map((side) => 2 * Math.floor(side / 2)), [east, north] = high.map((side) => 2 * Math.ceil(side / 2));
  const room = height - 2 * em, scale = Math.max(Math.min((width - em) / (east - west), (room - em) / (north - south)), 1e-3);
  const place = ([x, y]) => [width / 2 + scale * (x - (west + east) / 2), room / 2 - scale * (y - (south + north) / 2)];
  const [x, y] = place([cameraX, cameraY]), heading = Math.atan2(-aheadY, aheadX);
  const around = (angle, reach) => [x + reach * Math.cos(heading + angle), y + reach * Math.sin(heading + angle)];
  trace(pen, [[x, y], around(-0.5, 12 * scale), around(0, 13 * scale), around(0.5, 12 * scale)], true);
  pen.fillStyle = "#ffffff14";
  pen.fill();
  trace(pen, [...path.map(place), [x, y]]);
  stroke(pen, TONES.dim, 2);
  const size = Math.min(Math.max(scale / 10, 0.3), 1) * em;
  for (const [treeX, treeY, dbhCm, mark, isUnanchored] of trees.values()) {
    const [u, v] = place([treeX, treeY]), radius = size * Math.min(0.2 + (dbhCm ?? 10) / 140, 0.7);
    if (u > -em && v > -em && u < width + em && v < room) drawTree(pen, [u, v], radius, mark, isUnanchored);
  }
  trace(pen, [around(0, 0.8 * em), around(2.5, 0.7 * em), [x, y], around(-2.5, 0.7 * em)], true);
  stroke(pen, TONES.gate, 1);
  pen.fillStyle = TONES.gate;
  pen.fill();
  drawKey(pen, width, height - em, em, scale);
}

function drawKey(pen, width, y, em, scale) {
  Object.assign(pen, { font: `600 ${0.85 * em}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle", fillStyle: TONES.card });
  pen.fillRect(0, y - em, width, 2 * em);
  let x = em;
  const word = (text) => {
    pen.fillStyle = TONES.ink;
    pen.fillText(text, x, y);
    x += pen.measureText(text).width + 0.9 * em;
  };
  for (const mark of latest.scene.figures.some(({ tone }) => tone) ? ["cut", "leave", ""] : []) {
    drawTree(pen, [x, y], 0.3 * em, mark);
    x += 0.6 * em;
    word(mark || "no mark");
  }
  const most = (3 * em) / scale, power = 10 ** Math.floor(Math.log10(most));
  const metres = power * [5, 2, 1].find((step) => step * power <= most);
  trace(pen, [[x - 0.3 * em, y], [x - 0.3 * em + metres * scale, y]]);
  stroke(pen, TONES.ink, 3);
  x += metres * scale;
  word(`${metres} m`);
}

// Dragging

function pointOf(event) {
  const { scale, left, top } = fit(), canvas = $("#picture").getBoundingClientRect();
  return inside([(event.clientX - canvas.left - left) / scale, (event.clientY - canvas.top - top) / scale]);
}

const inside = (values) => values.map((value, index) => Math.min(Math.max(value, 0), shown.size[index % 2]));

/** How the pointer moves the four numbers: by an end of the gate, by its middle, or as something new. */
function grip([x, y], gate) {
  if (gate) {
    const [x1, y1, x2, y2] = gate, reach = GRIP_PX / fit().scale, length = Math.hypot(x2 - x1, y2 - y1);
    if (Math.hypot(x - x1, y - y1) < reach) return (to) => [...to, x2, y2];
    if (Math.hypot(x - x2, y - y2) < reach) return (to) => [x1, y1, ...to];
    const [alongX, alongY] = [(x2 - x1) / length, (y2 - y1) / length];
    const across = ([u, v]) => (v - y1) * alongX - (u - x1) * alongY, along = (x - x1) * alongX + (y - y1) * alongY;
    if (Math.abs(across([x, y])) < reach && along > 0 && along < length) {
      // Only square to itself, so that its ends stay on both sides of the belt.
      return (to) => inside(gate.map((value, index) => value + (across(to) - across([x, y])) * (index % 2 ? alongX : -alongY)));
    }
  }
  return (to) => [x, y, ...to];
}

function ask(wanted) {
  if (!asked && tool()) [wish, asked, answer] = [wanted, wanted.action, null];
  render();
}

$("#picture").onpointerdown = (event) => {
  if (!tool() || asked || !event.isPrimary || event.button) return;
  const point = pointOf(event), move = grip(point, tool() === "gate" && (drag?.points ?? shown.scene.gate));
  drag = { move, points: move(point), from: [event.clientX, event.clientY], before: drag };
  event.target.setPointerCapture(event.pointerId);
  render();
};
$("#picture").onpointermove = (event) => {
  if (!drag?.move || !event.isPrimary) return;
  drag.points = drag.move(pointOf(event));
  drawPicture();
};
$("#picture").onpointerup = $("#picture").onpointercancel = (event) => {
  if (!drag?.move || !event.isPrimary) return;
  const isSlip = event.type !== "pointerup" || Math.hypot(event.clientX - drag.from[0], event.clientY - drag.from[1]) < LEAST_DRAG_PX;
  drag = isSlip ? drag.before : { points: inside(drag.move(pointOf(event))) };
  if (drag && tool() === "follow") ask({ action: "follow", points: drag.points });
  render();
};
// Or a brisk drag is a fling, and the next tap would only end that.
$("#picture").addEventListener("touchstart", (event) => tool() && event.cancelable && event.preventDefault(), { passive: false });
$("#confirm").onclick = () => ask({ action: tool(), points: drag.points });
$("#cancel").onclick = () => { release(); render(); };
$("#hold").onclick = () => { isHeld = !isHeld; render(); };
$("#zoom").onclick = () => {
  showsAll = !showsAll;
  write("#zoom", showsAll ? "Show near" : "Show all");
  render();
};
document.onpointerup = document.onkeyup = () => { touchedMs = performance.now(); };
document.onvisibilitychange = () => { release(); render(); };
onresize = render;
setInterval(() => isCutOff() && render(), 250);
connect();
