// Ties the map, the 3D view and the table to the card of the chosen tree.

const { trees, columns, groups, map: ground } = DATA;
const stems = trees.id.map((_, row) => Object.fromEntries([["row", row], ...Object.keys(trees).map((name) => [name, trees[name][row]])]));
const map = ground && new StemMap(byId("map"), ground, stems, choose);
const scene = ground && new Scene(byId("scene"), ground, stems, choose);
const table = stems.length > 0 && new Table(byId("trees"), columns.filter((column) => column.listed), choose);
let photos;

function choose(row, opens = true) {
  const card = byId("card"), facts = columns.slice(1).filter((column) => cellText(column, row));
  card.querySelector("h2").textContent = `Tree ${stems[row].id}`;
  card.querySelector("dl").replaceChildren(
    ...facts.flatMap((column) => [element("dt", {}, column.label), element("dd", {}, cellText(column, row))]),
  );
  card.classList.toggle("open", opens);
  showPhoto(row);
  for (const view of [map, scene]) view?.mark(row);
  if (opens) table.mark(row);
  const place = table.rows.indexOf(row);
  for (const [id, other] of Object.entries({ previous: table.rows[place - 1], next: table.rows[place + 1] })) {
    Object.assign(byId(id), { disabled: other === undefined, onclick: () => choose(other) });
  }
}

// The lines are in the pixels of the photo as it was taken, however it was shrunk since.
function showPhoto(row) {
  photos ??= JSON.parse(byId("photos").textContent);
  const photo = photos[row], svg = byId("photo"), caption = svg.nextElementSibling;
  for (const part of [svg, byId("lines").parentNode]) part.toggleAttribute("hidden", !photo);
  if (!photo) return void (caption.textContent = "There is no photo of this tree.");
  const { size: [width, height], edges, breast: [, level] } = photo;
  const image = { href: `data:image/jpeg;base64,${photo.jpeg}`, x: -0.5, y: -0.5, width, height };
  svg.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
  for (const [name, value] of Object.entries(image)) svg.firstChild.setAttribute(name, value);
  const lines = [["breast", `M0 ${level}H${width - 1}`], ...edges.map(([from, to]) => ["edge", `M${from}L${to}`])];
  svg.lastChild.replaceChildren(
    ...[...lines.map(([, shape]) => ["shade", shape]), ...lines].map(([kind, shape]) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", kind);
      path.setAttribute("d", shape);
      return path;
    }),
  );
  caption.textContent = `${photo.caption} ${edges.length ? "Solid: the fitted edges." : "No edges were fitted."} Dashed: breast height.`;
}

function showScene(wanted) {
  byId("plan").hidden = wanted;
  byId("space").hidden = !wanted;
  byId("show-map").ariaPressed = String(!wanted);
  byId("show-scene").ariaPressed = String(wanted);
  if (wanted) scene.open();
}

if (map) {
  byId("key").append(...map.key());
  byId("zoom-in").onclick = () => map.zoom(2);
  byId("zoom-out").onclick = () => map.zoom(0.5);
  byId("zoom-fit").onclick = () => map.fit();
  byId("show-map").onclick = () => showScene(false);
  byId("show-scene").onclick = () => showScene(true);
}

if (table) {
  const having = (look) => ({ name: look, rows: stems.filter((stem) => stem.look === look).map((stem) => stem.row) });
  const subsets = [
    ...groups.map(({ cause, rows }) => ({ name: cause, rows })),
    ...["cut", "leave", "dead"].map(having).filter((subset) => subset.rows.length),
  ];
  const which = byId("which");
  which.append(new Option("All trees", ""), ...subsets.map(({ name, rows }, place) => new Option(`${name} (${rows.length})`, place)));
  which.onchange = () => table.narrow(subsets[which.value]);
  for (const button of document.querySelectorAll("[data-group]")) {
    button.onclick = () => {
      [which.value, table.search.value] = [button.dataset.group, ""];
      which.onchange();
      byId("trees").parentNode.scrollIntoView();
      choose(table.rows[0]);
    };
  }
  byId("close").onclick = () => byId("card").classList.remove("open");
  choose(DATA.first, false);
}
