// Scrolling through more rows than a browser can lay out.

import { h } from "./dom.js";

// Browsers cap an element's height, at about 17 million pixels in Firefox. Past this, the scrollbar is to scale.
const TALLEST = 6_000_000;
const SPARE_ROWS = 10;

export class Scroller {
  total = 0;
  /** How far down the rows are scrolled, in pixels. It equals `scrollTop` unless the scrollbar is to scale. */
  offset = 0;
  #lastTop = 0;

  constructor(element, onMove) {
    this.element = element;
    this.canvas = element.appendChild(h(".canvas", { role: "none" }));
    element.addEventListener("scroll", () => (this.#follow(), onMove()), { passive: true });
    element.addEventListener("scrollend", () => this.#scale > 1 && (this.moveTo(this.offset), onMove()));
    new ResizeObserver(() => (this.#fit(), onMove())).observe(element);
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.element).getPropertyValue("--row")) || 32;
  }

  get pageRows() {
    return Math.max(1, Math.floor(this.element.clientHeight / this.rowHeight));
  }

  get #farthest() {
    return Math.max(0, this.total * this.rowHeight - this.element.clientHeight);
  }

  get #scale() {
    return Math.max(1, this.#farthest / (TALLEST - this.element.clientHeight));
  }

  /** The first and last rows worth drawing, if there are `total`. */
  range(total = this.total) {
    const first = Math.min(Math.floor(this.offset / this.rowHeight), total - this.pageRows);
    return [Math.max(0, first - SPARE_ROWS), Math.min(total - 1, Math.max(0, first) + this.pageRows + SPARE_ROWS)];
  }

  /** Where row 0 would be drawn. */
  get origin() {
    return this.#lastTop - this.offset;
  }

  resize(total) {
    if (total === this.total) return;
    this.total = total;
    this.#fit();
  }

  #fit() {
    this.canvas.style.height = `${Math.min(TALLEST, this.total * this.rowHeight)}px`;
    this.moveTo(this.offset);
  }

  moveTo(offset) {
    this.offset = Math.max(0, Math.min(offset, this.#farthest));
    this.element.scrollTop = Math.ceil(this.offset / this.#scale);
    this.#lastTop = this.element.scrollTop;
  }

  reveal(index) {
    const top = index * this.rowHeight;
    this.moveTo(Math.min(top, Math.max(this.offset, top + this.rowHeight - this.element.clientHeight)));
  }

  /** A wheel or a finger moves the rows as far as usual, so none is skipped. Dragging the scrollbar jumps. */
  #follow() {
    const { scrollTop, clientHeight } = this.element;
    const step = scrollTop - this.#lastTop;
    this.#lastTop = scrollTop;
    const atEnd = scrollTop <= 0 || scrollTop >= TALLEST - clientHeight - 1;
    if (this.#scale > 1 && atEnd && step) this.offset = scrollTop > 0 ? this.#farthest : 0;
    else if (this.#scale > 1 && Math.abs(step) < 2 * clientHeight) this.offset = Math.max(0, Math.min(this.offset + step, this.#farthest));
    else this.offset = scrollTop * this.#scale;
  }
}
