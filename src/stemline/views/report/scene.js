// The ground and the stems in 3D, by Plotly, which is run only when the view is first asked for.

const STEM_HEIGHT_M = 6, MANY_STEMS = 1000;

// Plotly reads tags and entities in its labels.
const asLabel = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

class Scene {
  constructor(root, ground, stems, onPick) {
    Object.assign(this, { root, ground, onPick, stems: stems.filter((stem) => stem.foot !== null) });
    // WebGL's numbers are too coarse for coordinates on the earth.
    this.origin = ground.bounds.slice(0, 2).map((value) => (Math.abs(value) > 1e4 ? Math.round(value / 1e3) * 1e3 : 0));
  }

  async open() {
    if (this.isOpened) return this.isDrawn && Plotly.Plots.resize(this.root);
    this.isOpened = true;
    const say = (text) => this.root.replaceChildren(element("p", {}, text));
    if (!this.stems.length) return say("No tree has a height above the ground, so there is nothing to show in 3D.");
    if (!document.createElement("canvas").getContext("webgl")) {
      return say("The 3D view needs WebGL, which this browser lacks or has turned off. The map shows the same trees.");
    }
    say("Drawing…");
    this.root.ariaBusy = "true";
    if (document.readyState === "loading") await new Promise((done) => addEventListener("DOMContentLoaded", done));
    await new Promise((done) => setTimeout(done, 30));
    document.head.append(element("script", { textContent: byId("plotly").textContent }));
    this.root.replaceChildren();
    const traces = [this.chosen(), this.terrain(), this.path(), ...this.trunks()];
    await Plotly.newPlot(this.root, traces, this.layout(traces), { displayModeBar: false, responsive: true });
    this.isDrawn = true;
    this.root.ariaBusy = "false";
    this.listen();
  }

  // Plotly misses a click that falls between two of its frames. But each frame tells what is under the pointer.
  listen() {
    let pressed, under;
    for (const name of ["plotly_hover", "plotly_click"]) {
      this.root.on(name, ({ points: [{ data, pointNumber }] }) => (under = data.rows?.[pointNumber]));
    }
    this.root.on("plotly_unhover", () => (under = undefined));
    this.root.onpointerdown = (event) => (pressed = event);
    this.root.onpointerup = async ({ clientX, clientY, target }) => {
      if (!pressed || Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) > STILL_PX) return;
      target.dispatchEvent(new MouseEvent("mousemove", { clientX, clientY })); // it looks only under a mouse
      for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
      if (under !== undefined) this.onPick(under);
    };
  }

  mark(row) {
    this.row = row;
    if (!this.isDrawn) return;
    const { x, y, z, text } = this.chosen();
    Plotly.restyle(this.root, { x: [x], y: [y], z: [z], text: [text] }, 0);
  }

  points(list) {
    const [x, y, z] = [0, 1, 2].map((axis) => list.map((point) => point && point[axis] - (this.origin[axis] ?? 0)));
    return { x, y, z, hoverinfo: "skip" };
  }

  chosen() {
    const stems = this.stems.filter((stem) => stem.row === this.row);
    return {
      type: "scatter3d",
      mode: "markers+text",
      ...this.points(stems.map(({ x, y, foot }) => [x, y, foot + STEM_HEIGHT_M + 0.5])),
      text: stems.map((stem) => asLabel(stem.id)),
      marker: { symbol: "diamond", size: 4, color: INK },
    };
  }

  // Without a record of the ground, Plotly spans it between the stems' feet.
  terrain() {
    const { points, triangles } = this.ground.terrain, [i, j, k] = triangles;
    const corners = this.points(i.length ? points : this.stems.map(({ x, y, foot }) => [x, y, foot]));
    return {
      type: "mesh3d",
      ...corners,
      ...(i.length && { i, j, k }),
      visible: corners.z.length > 2,
      intensity: corners.z,
      colorscale: [[0, "#b3c79c"], [1, "#eef0d8"]],
      showscale: false,
      lighting: { ambient: 0.8, diffuse: 0.35, specular: 0 },
    };
  }

  path() {
    const points = this.ground.path.flatMap((line) => [...line, null]);
    return { type: "scatter3d", mode: "lines", ...this.points(points), line: { color: PATH, width: 4 } };
  }

  // A mesh for each colour, and a dot on each stem, which is easier to hit.
  trunks() {
    const sides = this.stems.length > MANY_STEMS ? 4 : 10, meshes = new Map();
    const colourOf = (stem) => (stem.unmeasured ? "#c3cbc7" : COLOURS[stem.look]);
    const standing = this.stems.filter((stem) => stem.look !== "removed");
    for (const stem of standing) {
      if (!meshes.has(colourOf(stem))) meshes.set(colourOf(stem), { corners: [], owners: [], i: [], j: [], k: [] });
      const { corners, owners, i, j, k } = meshes.get(colourOf(stem)), first = corners.length;
      for (let side = 0; side < sides; side++) {
        const angle = (2 * Math.PI * side) / sides, [here, next] = [side, (side + 1) % sides].map((n) => first + 2 * n);
        const [x, y] = [stem.x + stem.radius * Math.cos(angle), stem.y + stem.radius * Math.sin(angle)];
        corners.push([x, y, stem.foot - 0.2], [x, y, stem.foot + STEM_HEIGHT_M]);
        owners.push(stem, stem);
        i.push(here, next), j.push(next, next + 1), k.push(here + 1, here + 1);
      }
    }
    const named = (stems) => ({ rows: stems.map((stem) => stem.row), text: stems.map((stem) => asLabel(stem.title)), hoverinfo: "text" });
    const tops = {
      type: "scatter3d",
      mode: "markers",
      ...this.points(standing.map(({ x, y, foot }) => [x, y, foot + STEM_HEIGHT_M])),
      ...named(standing),
      marker: {
        size: standing.length > MANY_STEMS ? 1.5 : 3.5,
        color: standing.map(colourOf),
        symbol: standing.map((stem) => ({ cut: "diamond", dead: "square" })[stem.look] ?? "circle"),
      },
    };
    const mesh = ([color, { corners, owners, i, j, k }]) => ({
      type: "mesh3d", ...this.points(corners), ...named(owners), i, j, k, color, lighting: { ambient: 0.7, diffuse: 0.6 },
    });
    return [...[...meshes].map(mesh), tops];
  }

  // A metre is as long on every axis.
  layout(traces) {
    const scene = { aspectmode: "manual", aspectratio: {}, camera: { eye: { x: 0.9, y: -1.6, z: 0.85 }, center: { z: -0.15 } } };
    const ranges = [..."xyz"].map((axis) => {
      const values = traces.flatMap((one) => one[axis]).filter((value) => value !== null);
      return [values.reduce((a, b) => Math.min(a, b)) - 1, values.reduce((a, b) => Math.max(a, b)) + 1];
    });
    const diagonal = Math.hypot(...ranges.map(([low, high]) => high - low));
    ranges.forEach((range, place) => {
      const axis = "xyz"[place], title = { text: `${axis}${this.origin[place] ? ` − ${this.origin[place]}` : ""}, m` };
      scene[`${axis}axis`] = { range, title, showspikes: false, zeroline: false, gridcolor: "#dde2dc", nticks: place < 2 ? 8 : 3 };
      scene.aspectratio[axis] = (2.1 * (range[1] - range[0])) / diagonal;
    });
    return { scene, uirevision: 1, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 }, font: { size: 11, color: "#56635d" } };
  }
}
