// A table that sorts and filters. It shows one page of rows at a time, and all of them on paper.

const PAGE_ROWS = 50, MOST_ROOMY_COLUMNS = 13, BRIEF_LETTERS = 25;
const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const collator = new Intl.Collator(undefined, { numeric: true });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const isNumeric = (column) => "decimals" in column;

function cellText(column, row) {
  const value = column.values[row];
  return isNumeric(column) ? (value?.toFixed(column.decimals) ?? "") : value;
}

class Table {
  constructor(root, columns, onPick) {
    Object.assign(this, { root, columns, onPick, page: 0, subset: null, current: null });
    [this.search, this.body] = [root.querySelector("input"), root.querySelector("tbody")];
    this.order = columns[0].values.map((_, row) => row);
    this.classes = columns.map((column) => {
      if (isNumeric(column)) return "number";
      return column.values.every((text) => text.length <= BRIEF_LETTERS) ? "brief" : "wordy";
    });
    this.heads = columns.map((column, place) => {
      const button = element("button", { onclick: () => this.sort(place) }, column.label);
      return element("th", { className: isNumeric(column) ? "number" : "", scope: "col" }, button);
    });
    root.querySelector("thead").append(element("tr", {}, ...this.heads));
    root.classList.toggle("crowded", columns.length > MOST_ROOMY_COLUMNS);
    root.querySelector(".earlier").onclick = () => this.turnTo(this.page - 1);
    root.querySelector(".later").onclick = () => this.turnTo(this.page + 1);
    this.search.oninput = () => this.filter();
    addEventListener("beforeprint", () => this.draw(0, Infinity));
    addEventListener("afterprint", () => this.turnTo(this.page));
    this.filter();
  }

  // Blank cells come last either way.
  sort(place) {
    const column = this.columns[place], { values, ranks = values } = column;
    const sign = this.heads[place].ariaSort === "ascending" ? -1 : 1;
    const compare = typeof ranks.find((rank) => rank !== null) === "number" ? (a, b) => a - b : collator.compare;
    const isBlank = (row) => values[row] === null || values[row] === "";
    this.order.sort((a, b) => isBlank(a) - isBlank(b) || sign * compare(ranks[a], ranks[b]));
    this.heads.forEach((head) => head.removeAttribute("aria-sort"));
    this.heads[place].ariaSort = sign > 0 ? "ascending" : "descending";
    this.filter();
  }

  // A subset is a name and its rows.
  narrow(subset) {
    this.subset = subset;
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const allowed = this.subset && new Set(this.subset.rows);
    const matches = (row) => {
      const text = this.columns.map((column) => cellText(column, row)).join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    this.rows = this.order.filter((row) => (!allowed || allowed.has(row)) && (!words.length || matches(row)));
    this.turnTo(0);
  }

  mark(row) {
    const place = this.rows.indexOf(row), page = place < 0 ? this.page : Math.floor(place / PAGE_ROWS);
    this.current = row;
    if (page !== this.page) this.turnTo(page);
    for (const line of this.body.rows) line.ariaCurrent = String(Number(line.dataset.row) === row);
  }

  turnTo(page) {
    this.page = page;
    this.draw(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  }

  draw(first, end) {
    const shown = this.rows.slice(first, end), lines = document.createDocumentFragment();
    for (const row of shown) lines.append(this.line(row));
    this.body.replaceChildren(lines);
    const [count, total] = [this.rows.length, this.order.length];
    const filters = [this.subset?.name, this.search.value.trim() && `“${this.search.value.trim()}”`].filter(Boolean);
    const span = shown.length < count ? `${first + 1}–${first + shown.length} of ` : "";
    const narrowed = filters.length ? ` (of ${total}: ${filters.join(", ")})` : "";
    this.root.querySelector(".extent").textContent = `${span}${count} row${count === 1 ? "" : "s"}${narrowed}`;
    Object.assign(this.root.querySelector(".earlier"), { disabled: first === 0, hidden: total <= PAGE_ROWS });
    Object.assign(this.root.querySelector(".later"), { disabled: end >= count, hidden: total <= PAGE_ROWS });
  }

  line(row) {
    const cell = (column, place) => element("td", { className: this.classes[place] }, cellText(column, row));
    const line = element("tr", {}, ...this.columns.map(cell));
    if (this.onPick) {
      line.dataset.row = row;
      line.tabIndex = 0;
      line.ariaCurrent = String(row === this.current);
      line.onclick = () => this.onPick(row);
      line.onkeydown = (event) => event.key === "Enter" && this.onPick(row);
    }
    return line;
  }
}

byId("print").onclick = () => print();
