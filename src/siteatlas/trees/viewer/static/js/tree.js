// The ARIA tree. Only the rows in sight exist, and they are fetched a block at a time.

import { h } from "./dom.js";
import { rowElement } from "./rows.js";
import { Scroller } from "./scroller.js";

const BLOCK = 200;
const KEPT_BLOCKS = 40;

export class TreeView {
  /** What to ask for: by, q, mark, month, depth and toggle. */
  query = {};
  #shown = { query: {}, blocks: new Map(), count: 0 };
  #elements = new Map();
  #active = -1;
  #request = 0;
  #loading = false;
  #keys = Promise.resolve();

  /** `on` has `loaded(window)`, `failed(error)`, `selected(row, opened)` and `toggled(ids)`. */
  constructor(result, on) {
    Object.assign(this, { result, on });
    this.element = h(".tree", {
      role: "tree",
      tabindex: 0,
      "aria-label": "Site tree",
      onclick: (event) => this.#click(event),
      onkeydown: (event) => this.#key(event),
      onfocus: () => this.#active < 0 && this.element.matches(":focus-visible") && this.#activate(0),
    });
    this.scroller = new Scroller(this.element, () => this.#draw());
  }

  /** Show another query, from the top. */
  show(query) {
    this.query = query;
    return this.refresh(true);
  }

  /** Fetch the rows in sight again. The old ones stay until the new are here, so nothing flickers. */
  async refresh(fromTop = false) {
    const [request, query] = [++this.#request, this.query];
    this.toTop ||= fromTop;
    const numbers = this.toTop ? [0] : new Set(this.scroller.range().map((index) => Math.floor(Math.max(0, index) / BLOCK)));
    this.element.setAttribute("aria-busy", true);
    try {
      const blocks = await Promise.all([...numbers].map(async (number) => [number, await this.#fetch(query, number)]));
      if (request !== this.#request) return;
      const [window, selected] = [blocks[0][1], this.#row(this.#active)];
      this.#shown = { query, blocks: new Map(blocks), count: window.count };
      this.scroller.resize(window.total);
      if (this.toTop) this.scroller.moveTo(0);
      // Rows move while a scan grows, so the selection is found again by identity.
      const same = selected && !this.toTop && blocks.flatMap(([, block]) => block.rows).find((row) => row.id === selected.id && row.entry === selected.entry);
      if (this.toTop || this.#active >= window.total) this.#active = -1;
      if (same) this.#active = same.index;
      if (same?.type === "folder") this.on.selected(same, false);
      this.toTop = false;
      this.on.loaded(window);
      this.#draw();
    } catch (error) {
      if (request !== this.#request) return;
      // The previous rows stay on screen, so the query and the address go back to theirs.
      if (this.hasRows) [this.query, this.toTop] = [this.#shown.query, false];
      this.on.failed(error);
    }
    if (request === this.#request) this.element.removeAttribute("aria-busy");
  }

  /** Select the page with this URL, preferably the entry with this index. Resolves to whether it has a visible row, or to null if the tree has changed meanwhile. */
  async selectPage(url, entry) {
    const request = this.#request;
    const { located } = await this.result.get("tree", { ...this.#shown.query, limit: 0, locate: url, entry });
    if (request !== this.#request || this.element.ariaBusy) return null;
    if (located != null) await this.#activate(located, true);
    return located != null;
  }

  get hasRows() {
    return this.scroller.total > 0;
  }

  #fetch(query, number) {
    return this.result.get("tree", { ...query, offset: number * BLOCK, limit: BLOCK });
  }

  #row(index) {
    return this.#shown.blocks.get(Math.floor(index / BLOCK))?.rows[index % BLOCK];
  }

  async #load(index) {
    const { query, blocks } = this.#shown;
    const number = Math.floor(index / BLOCK);
    if (!blocks.has(number)) blocks.set(number, await this.#fetch(query, number));
    if (blocks.size > KEPT_BLOCKS) blocks.delete(blocks.keys().next().value);
    return this.#row(index);
  }

  #draw() {
    const { scroller } = this;
    const [[first, last], height, elements] = [scroller.range(), scroller.rowHeight, new Map()];
    let missing;
    for (let index = first; index <= last; index++) {
      const [row, kept] = [this.#row(index), this.#elements.get(index)];
      const element = kept && kept.row === row ? kept : this.#element(index, row);
      element.style.top = `${scroller.origin + index * height}px`;
      if (row) element.setAttribute("aria-selected", index === this.#active);
      if (!this.#shown.blocks.has(Math.floor(index / BLOCK))) missing ??= index;
      elements.set(index, element);
    }
    for (const [index, element] of this.#elements) if (elements.get(index) !== element) element.remove();
    let next = scroller.canvas.firstChild;
    for (const element of elements.values()) {
      if (element === next) next = next.nextSibling;
      else scroller.canvas.insertBefore(element, next);
    }
    this.#elements = elements;
    if (elements.get(this.#active)?.row) this.element.setAttribute("aria-activedescendant", `row-${this.#active}`);
    else this.element.removeAttribute("aria-activedescendant");
    if (missing !== undefined && !this.#loading) this.#loadMissing(missing);
  }

  /** One block at a time, so that a fast scroll asks only for where it ends up. */
  async #loadMissing(index) {
    this.#loading = true;
    const loaded = await this.#load(index).then(() => true, this.on.failed);
    this.#loading = false;
    if (loaded === true) this.#draw();
  }

  #element(index, row) {
    const element = row ? rowElement(row, this.#shown.query, this.#shown.count, [this.#row(index - 1), this.#row(index + 1)]) : h(".row.waiting", { "aria-hidden": true });
    return Object.assign(element, { id: `row-${index}`, row });
  }

  #click(event) {
    const row = event.target.closest(".row")?.row;
    if (!row) return;
    this.#activate(row.index, !row.children);
    if (row.children) this.#toggle(row);
  }

  async #activate(index, opened = false) {
    index = this.#active = Math.max(0, Math.min(index, this.scroller.total - 1));
    this.scroller.reveal(index);
    const row = await this.#load(index).catch(this.on.failed);
    this.#draw();
    if (row && index === this.#active) this.on.selected(row, opened);
  }

  #toggle(row) {
    const was = this.query.toggle ?? [];
    const toggle = was.includes(row.id) ? was.filter((id) => id !== row.id) : [...was, row.id];
    this.query = { ...this.query, toggle };
    this.on.toggled(toggle);
    return this.refresh();
  }

  #key(event) {
    const page = this.scroller.pageRows - 1;
    const move = (step) => () => this.#activate(this.#active + step);
    const choose = (row) => (row.children ? this.#toggle(row) : this.#activate(row.index, true));
    const action = {
      ArrowDown: move(1),
      ArrowUp: move(-1),
      PageDown: move(page),
      PageUp: move(-page),
      Home: move(-Infinity),
      End: move(Infinity),
      ArrowRight: (row) => row.children && (row.open ? this.#activate(row.index + 1) : this.#toggle(row)),
      ArrowLeft: (row) => (row.children && row.open ? this.#toggle(row) : this.#activate(row.parentIndex ?? row.index)),
      Enter: choose,
      " ": choose,
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    // Keys take turns, since each may need rows that the one before is still fetching.
    const act = async () => {
      const row = await this.#load(Math.max(0, this.#active));
      if (row) await action(row);
    };
    this.#keys = this.#keys.then(act).catch(this.on.failed);
  }
}
