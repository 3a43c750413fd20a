// The stem map: a canvas that pans and zooms. Stems are enlarged alike until they are large enough at their true size.

const INK = "#1c2723", BLUE = "#0072b2", ORANGE = "#e69f00", RED = "#b8430b", GREY = "#8b9490";
const PATH = "#6b5b45", GROUND = "#e6efdc", BORDER = "#7d9a68";
const COLOURS = { live: BLUE, leave: BLUE, cut: ORANGE, dead: "#454b48", removed: GREY };
const MOST_LABELS = 120, REACH_PX = 14, STILL_PX = 6, MOST_PX_PER_M = 600, PRINTED_PX = [880, 620];

function stroke(pen, colour, width, dashes = []) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  pen.setLineDash(dashes);
  pen.stroke();
}

function fill(pen, colour) {
  pen.fillStyle = colour;
  pen.fill("evenodd");
}

function trace(pen, lines) {
  pen.beginPath();
  for (const line of lines) line.forEach(([x, y], place) => (place ? pen.lineTo(x, y) : pen.moveTo(x, y)));
}

// Each look has a shape of its own as well as a colour.
function drawStem(pen, x, y, radius, { look, unmeasured, outside, unanchored }) {
  const cross = (arm) => trace(pen, [-arm, arm].map((rise) => [[x - arm, y - rise], [x + arm, y + rise]]));
  pen.globalAlpha = outside ? 0.4 : 1;
  pen.beginPath();
  if (look === "dead") pen.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  else pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (look !== "removed") fill(pen, unmeasured ? "#fff" : COLOURS[look]);
  if (unmeasured || look === "removed") stroke(pen, COLOURS[look], Math.min(radius / 2, 2));
  if (radius > 2.5 && (look === "cut" || look === "removed")) {
    cross(0.7 * radius);
    stroke(pen, look === "cut" ? INK : GREY, 1.2);
  }
  if (unanchored) {
    pen.beginPath();
    pen.arc(x, y, radius + 4, 0, 2 * Math.PI);
    stroke(pen, RED, 1.5, [3, 2]);
  }
  pen.globalAlpha = 1;
}

const STROKES = {
  area: (pen) => (fill(pen, GROUND), stroke(pen, BORDER, 1)),
  outline: (pen) => stroke(pen, INK, 1.2, [10, 3, 2, 3]),
  path: (pen) => stroke(pen, PATH, 1.5),
  lost: (pen) => stroke(pen, RED, 4, [4, 3]),
};

class StemMap {
  constructor(canvas, ground, stems, onPick) {
    Object.assign(this, { canvas, ground, onPick, current: null, pointers: new Map() });
    this.stems = stems.filter((stem) => stem.x !== null && stem.y !== null).sort((a, b) => b.radius - a.radius);
    this.typicalRadius = this.stems[this.stems.length >> 1]?.radius ?? 0.1;
    new ResizeObserver(() => this.measure()).observe(canvas);
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    canvas.onclick = (event) => {
      const stem = this.draggedPx < STILL_PX && this.stemAt(event.offsetX, event.offsetY);
      if (stem) onPick(stem.row);
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
    };
    addEventListener("beforeprint", () => {
      this.onScreen = { size: this.size, centre: this.centre, scale: this.scale };
      this.size = PRINTED_PX;
      this.fit();
    });
    addEventListener("afterprint", () => Object.assign(this, this.onScreen, { onScreen: null }).draw());
    this.measure();
  }

  measure() {
    if (this.onScreen || !this.canvas.clientWidth) return;
    const wasWhole = !this.size || this.scale === this.wholeScale();
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
    wasWhole ? this.fit() : this.draw();
  }

  wholeScale() {
    const [west, south, east, north] = this.ground.bounds;
    return Math.min((this.size[0] - 70) / Math.max(east - west, 5), (this.size[1] - 60) / Math.max(north - south, 5));
  }

  fit() {
    const [west, south, east, north] = this.ground.bounds;
    Object.assign(this, { centre: [(west + east) / 2, (south + north) / 2], scale: this.wholeScale() }).draw();
  }

  pixel(x, y) {
    return [this.size[0] / 2 + (x - this.centre[0]) * this.scale, this.size[1] / 2 - (y - this.centre[1]) * this.scale];
  }

  shift(right, down) {
    this.centre = [this.centre[0] - right / this.scale, this.centre[1] + down / this.scale];
    this.frame ||= requestAnimationFrame(() => ((this.frame = 0), this.draw()));
  }

  // About a pixel; by default the chosen tree's, if that is in view.
  zoom(factor, ...about) {
    const middle = this.size.map((side) => side / 2);
    const chosen = this.current && this.pixel(this.current.x, this.current.y);
    const [x, y] = about.length ? about : chosen && this.shows(...chosen) ? chosen : middle;
    this.shift(middle[0] - x, middle[1] - y);
    this.scale = Math.min(Math.max(this.scale * factor, this.wholeScale() / 2), MOST_PX_PER_M);
    this.shift(x - middle[0], y - middle[1]);
  }

  shows(x, y, margin = 0) {
    return x > -margin && y > -margin && x < this.size[0] + margin && y < this.size[1] + margin;
  }

  mark(row) {
    this.current = this.stems.find((stem) => stem.row === row);
    const { x, y } = this.current ?? {};
    if (this.current && !this.shows(...this.pixel(x, y))) this.centre = [x, y];
    this.draw();
  }

  press(event) {
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.draggedPx = 0;
  }

  move({ pointerId, offsetX: x, offsetY: y }) {
    const before = this.pointers.get(pointerId);
    if (!before) return void (this.canvas.style.cursor = this.stemAt(x, y) ? "pointer" : "");
    const other = [...this.pointers.values()].find((point) => point !== before);
    const apart = ([a, b]) => Math.hypot(a - other[0], b - other[1]) || 1;
    this.pointers.set(pointerId, [x, y]);
    this.draggedPx += Math.hypot(x - before[0], y - before[1]);
    if (other) this.zoom(apart([x, y]) / apart(before), ...other);
    else this.shift(x - before[0], y - before[1]);
  }

  stemAt(x, y) {
    let [nearest, least] = [null, REACH_PX];
    for (const { stem, at, radius } of this.drawn) {
      const gap = Math.hypot(at[0] - x, at[1] - y) - radius;
      if (gap < least) [nearest, least] = [stem, gap];
    }
    return nearest;
  }

  draw() {
    const { canvas, ground, scale, size } = this, pen = canvas.getContext("2d");
    const sharpness = this.onScreen ? 2.5 : devicePixelRatio;
    [canvas.width, canvas.height] = size.map((side) => side * sharpness);
    pen.scale(sharpness, sharpness);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    for (const [name, paint] of Object.entries(STROKES)) {
      trace(pen, ground[name].map((line) => line.map((point) => this.pixel(...point))));
      paint(pen);
    }
    const wantedPx = Math.min(Math.max(0.2 * ground.spacing_m * scale, 1.5), 6.5);
    const times = Math.max(Math.round(wantedPx / (this.typicalRadius * scale)), 1);
    this.drawn = this.stems
      .map((stem) => ({ stem, at: this.pixel(stem.x, stem.y), radius: Math.max(stem.radius * scale * times, 1) }))
      .filter(({ at, radius }) => this.shows(...at, radius));
    for (const { stem, at, radius } of this.drawn) drawStem(pen, ...at, radius, stem);
    this.label(pen);
    this.drawScale(pen, times);
  }

  label(pen) {
    const taken = [];
    const write = (...text) => {
      Object.assign(pen, { strokeStyle: "#fffc", lineWidth: 2.5 }).setLineDash([]);
      pen.strokeText(...text);
      pen.fillText(...text);
    };
    for (const start of this.ground.starts) {
      const [x, y] = this.pixel(...start);
      trace(pen, [[[x, y - 6], [x + 5, y + 4], [x - 5, y + 4]]]);
      fill(pen, PATH);
      write("start", x + 8, y + 4);
    }
    pen.fillStyle = INK;
    for (const { stem, at: [x, y], radius } of this.drawn) {
      const isChosen = stem === this.current && !this.onScreen, left = x + radius + (isChosen ? 8 : 3);
      if (isChosen) {
        pen.beginPath();
        pen.arc(x, y, radius + 5, 0, 2 * Math.PI);
        stroke(pen, INK, 2);
      } else if (this.drawn.length > MOST_LABELS) continue;
      const right = left + pen.measureText(stem.id).width;
      if (isChosen || !taken.some(([a, b, row]) => a < right && left < b && Math.abs(row - y) < 11)) {
        write(stem.id, left, y + 4);
        taken.push([left, right, y]);
      }
    }
  }

  drawScale(pen, times) {
    const { unit, unit_m, heading_deg } = this.ground, most = 130 / (this.scale * unit_m), y = this.size[1] - 12;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = Number((power * [5, 2, 1].find((step) => step * power <= most)).toPrecision(1));
    const end = 12 + length * unit_m * this.scale;
    const note = times > 1 ? `stems ${times} × their true width` : "stems at true size", words = `${length} ${unit} · ${note}`;
    pen.fillStyle = "#fffd";
    pen.fillRect(4, y - 14, end + pen.measureText(words).width + 10, 22);
    trace(pen, [[[12, y - 7], [12, y], [end, y], [end, y - 7]]]);
    stroke(pen, INK, 1.5);
    pen.fillStyle = INK;
    pen.fillText(words, end + 8, y + 1);
    this.canvas.dataset.scale = words;
    if (heading_deg === null) return;
    pen.translate(34, 38);
    pen.rotate((-heading_deg * Math.PI) / 180);
    trace(pen, [[[0, -16], [7, 14], [0, 8], [-7, 14]]]);
    fill(pen, INK);
    pen.fillText("N", -4, -20);
  }

  // What the map shows, each drawn as it is there.
  key() {
    const entry = (text, paint) => {
      const canvas = element("canvas", { width: 66, height: 66 }), pen = canvas.getContext("2d");
      pen.scale(3, 3);
      paint(pen);
      return element("span", {}, canvas, text);
    };
    const plain = this.stems.some((stem) => stem.look === "leave") ? "leave" : "live";
    const kinds = [
      ...Object.keys(COLOURS).map((look) => [look, { look }]),
      ["not measured", { unmeasured: true }],
      ["not counted", { outside: true }],
      ["place uncertain", { unanchored: true }],
    ].filter(([, kind]) => this.stems.some((stem) => Object.entries(kind).every(([name, value]) => stem[name] === value)));
    const box = [[2, 4], [20, 4], [20, 18], [2, 18], [2, 4]], dash = [[0, 11], [22, 11]];
    const lines = { area: "surveyed area", outline: "plot or boundary", path: "path", lost: "tracking lost" };
    return [
      ...kinds.map(([text, kind]) => entry(text, (pen) => drawStem(pen, 11, 11, 6, { look: plain, ...kind }))),
      ...Object.entries(lines)
        .filter(([name]) => this.ground[name].length)
        .map(([name, text]) => entry(text, (pen) => (trace(pen, [name === "area" ? box : dash]), STROKES[name](pen)))),
    ];
  }
}
