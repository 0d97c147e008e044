// One page of redirect rows, with the keyboard and pointer actions that review them.

import { fill, h } from "./dom.js";
import { showNotice } from "./notices.js";
import { createRedirectRow, shortenUrl } from "./redirect-row.js";

/**
 * @import { Decision, Redirect } from "./types.js"
 * @typedef {object} TableHandlers
 * @property {((decision: Decision) => Promise<Redirect | undefined>) | null} saveDecision Null if the table is read-only.
 * @property {(direction: 1 | -1) => Promise<boolean>} turnPage Resolves to false if there is no such page.
 */

/** @type {Record<string, number>} */
const ROW_STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

export class RedirectTable {
  /** @type {Redirect[]} */
  rows = [];
  #body = h("tbody");
  #activeIndex = 0;
  /**
   * The text typed since E, while earlier actions delay the editor. Those keys must not act as shortcuts.
   * @type {{text: string} | null}
   */
  #pendingInput = null;
  #handlers;
  /**
   * Actions run in order, because each one applies to the row that the previous one moved to.
   * @type {Promise<unknown>}
   */
  #queue = Promise.resolve();

  /** @param {TableHandlers} handlers */
  constructor(handlers) {
    this.#handlers = handlers;
    const titles = ["From", "To", "Status", ...(handlers.saveDecision ? ["Decision"] : [])];
    const headerCells = titles.map((title) => h("th", { scope: "col" }, title));
    this.element = h("table.sheet", h("thead", h("tr", headerCells)), this.#body);
    if (!handlers.saveDecision) return;
    this.#body.addEventListener("keydown", (event) => this.#handleKey(event));
    this.#body.addEventListener("click", (event) => this.#handleClick(event));
    this.#body.addEventListener("focusin", (event) => this.#setActiveIndex(this.#findRowIndex(event)));
  }

  /** @param {Redirect[]} rows */
  setRows(rows) {
    this.rows = rows;
    const elements = rows.map((row) => createRedirectRow(row, this.#handlers.saveDecision !== null));
    fill(this.#body, elements);
    if (this.#handlers.saveDecision) this.#setActiveIndex(0);
  }

  /**
   * Runs `action` after the pending ones, and reports its error.
   * @param {() => unknown} action
   */
  enqueue(action) {
    this.#queue = this.#queue.then(action).catch((error) => showNotice(error.message));
    return this.#queue;
  }

  /** @param {number} index */
  #getRowElement(index) {
    return /** @type {HTMLElement | undefined} */ (this.#body.children[index]);
  }

  /** @param {Event} event */
  #findRowIndex(event) {
    const path = event.composedPath();
    return [...this.#body.children].findIndex((row) => path.includes(row));
  }

  /** @param {number} index */
  #setActiveIndex(index) {
    this.#getRowElement(this.#activeIndex)?.setAttribute("tabindex", "-1");
    this.#getRowElement(index)?.setAttribute("tabindex", "0");
    this.#activeIndex = index;
  }

  /** @param {number} index */
  async #moveTo(index) {
    let targetIndex = index;
    if (index < 0 || index >= this.rows.length) {
      if (!(await this.#handlers.turnPage(index < 0 ? -1 : 1))) return;
      targetIndex = index < 0 ? this.rows.length - 1 : 0;
    }
    this.#getRowElement(targetIndex)?.focus();
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
    if (this.#pendingInput) return this.#bufferKey(event, this.#pendingInput);
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (!(key in ROW_STEPS || /^[areu1-9]$/.test(key))) return;
    event.preventDefault();
    if (key !== "e") return void this.enqueue(() => this.#performAction(key, this.#activeIndex));
    const input = { text: "" };
    this.#pendingInput = input;
    this.enqueue(() => {
      this.#pendingInput = null;
      this.#openEditor(this.#activeIndex, input.text);
    });
  }

  /**
   * @param {KeyboardEvent} event
   * @param {{text: string}} input
   */
  #bufferKey(event, input) {
    event.preventDefault();
    if (event.key === "Backspace") input.text = input.text.slice(0, -1);
    else if (event.key.length === 1) input.text += event.key;
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const key = event.target instanceof Element && event.target.closest("button")?.dataset.key;
    const index = this.#findRowIndex(event);
    if (key) this.enqueue(() => this.#performAction(key, index));
  }

  /**
   * @param {string} key A keyboard shortcut.
   * @param {number} index
   */
  async #performAction(key, index) {
    const row = this.rows[index];
    if (!row) return;
    const step = ROW_STEPS[key];
    const target = key === "a" ? row.to : row.alternatives[Number(key) - 1];
    if (step) await this.#moveTo(index + step);
    else if (key === "e") this.#openEditor(index);
    else if (key === "r") await this.#decide(index, { from: row.from, action: "reject" });
    else if (key === "u") await this.#decide(index, { from: row.from, action: "reset" });
    else if (target) await this.#decide(index, { from: row.from, action: "accept", to: target });
  }

  /**
   * Saves `decision`, redraws its row and, unless it was an undo, moves to the next row.
   * @param {number} index
   * @param {Decision} decision
   */
  async #decide(index, decision) {
    const row = await this.#handlers.saveDecision?.(decision);
    if (!row || this.rows[index]?.from !== row.from) return;
    this.#replaceRow(index, row);
    if (decision.action !== "reset") await this.#moveTo(index + 1);
  }

  /**
   * @param {number} index
   * @param {Redirect} row
   */
  #replaceRow(index, row) {
    const element = createRedirectRow(row, true);
    this.rows[index] = row;
    this.#getRowElement(index)?.replaceWith(element);
    element.focus({ preventScroll: true });
  }

  /**
   * Replaces the row's target with a text input. Enter saves it, and Escape cancels.
   * @param {number} index
   * @param {string} typedText Replaces the current target, if it is not empty.
   */
  #openEditor(index, typedText = "") {
    const row = this.rows[index];
    if (!row) return;
    const value = typedText || (row.to && shortenUrl(row.to, row.from));
    const attributes = { value, required: true, "aria-label": "Target", placeholder: "/path or URL" };
    const input = /** @type {HTMLInputElement} */ (h("input", { ...attributes, autocapitalize: "off" }));
    const errorText = h("p.bad", { role: "alert" });
    const form = h("form.line", input, h("button.primary", "Save"));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      /** @type {Decision} */
      const decision = { from: row.from, action: "accept", to: input.value.trim() };
      this.enqueue(() => this.#decide(index, decision).catch((error) => fill(errorText, error.message)));
    });
    form.addEventListener("keydown", (event) => event.key === "Escape" && this.#replaceRow(index, row));
    this.#getRowElement(index)?.querySelector(".target")?.replaceChildren(form, errorText);
    input.focus();
    input.setSelectionRange(typedText.length, input.value.length);
  }
}
