// The Redirects tab: a row for every removed page, which can be filtered, reviewed and downloaded.

import { loadDecisions, storeDecision } from "./decision-store.js";
import { banner, fill, h, icon, placeholder } from "./dom.js";
import { downloadMenu } from "./downloads.js";
import { number, plural } from "./format.js";
import { showNotice } from "./notices.js";
import { STATUS_LABELS } from "./redirect-row.js";
import { RedirectTable } from "./redirect-table.js";
import { navigate, remember, route } from "./route.js";

/** @import { Decision, Redirect, RedirectList, Result } from "./types.js" */

const PAGE_SIZE = 100;
const RESTORE_BATCH_SIZE = 100;
const SHEET_FORMATS = { csv: "Sheet (CSV)", xlsx: "Sheet (Excel)" };
const SERVER_FORMATS = {
  nginx: "nginx",
  apache: "Apache",
  netlify: "Netlify",
  "cloudflare-pages": "Cloudflare Pages",
  "cloudflare-bulk": "Cloudflare Bulk Redirects",
  vercel: "Vercel",
};
const SHORTCUTS = { "↑ ↓": "move", A: "accept", R: "reject", "1–9": "alternative", E: "type a target", U: "undo" };

export class RedirectReview {
  element = h(".stack");
  #result;
  #table;
  #filters = h(".segments", { role: "group", "aria-label": "Filter by status" });
  #footer = h(".more");
  #messages = h(".stack");
  /** The index of the table's first row among those that pass the filter, and the number of those. */
  #offset = 0;
  #total = 0;
  /** The values of `hosts` for which stored decisions were looked up. */
  #restoredHosts = new Set();

  /** @param {Result} result */
  constructor(result) {
    this.#result = result;
    this.#table = new RedirectTable({
      saveDecision: result.live ? (decision) => this.#saveDecision(decision) : null,
      turnPage: (direction) => this.#turnPage(direction),
    });
  }

  /** Draws the tab for the current address. */
  refresh = async () => {
    const { state, complete } = this.#result.status;
    if (state === "running") {
      return this.#showCard(placeholder("compare", "Comparing…", "The sheet appears once both sides are read."));
    }
    let page = await this.#fetchPage(Math.max(0, Number(route().offset) || 0));
    if (page.needsHosts) return this.#showCard(this.#createHostsQuestion());
    if (!Object.values(page.counts).some(Boolean)) {
      const caveat = "The comparison is partial, so pages may have been removed from the sitemaps that were not read.";
      if (!complete) return this.#showCard(placeholder("alert", "It is unknown whether pages were removed", caveat));
      return this.#showCard(placeholder("check", "No redirects are needed", "No page was removed."));
    }
    if (await this.#restoreDecisions(page.counts)) page = await this.#fetchPage(page.offset);
    const shortcuts = Object.entries(SHORTCUTS).map(([key, action]) => h("span", h("kbd", key), ` ${action}`));
    const help = this.#result.live && h("p.shortcuts.muted", shortcuts);
    fill(this.element, this.#messages, h(".card", this.#createToolbar(), help, this.#table.element, this.#footer));
    return this.#drawPage(page);
  };

  /** @param {HTMLElement} content */
  #showCard(content) {
    fill(this.element, h(".card", content));
  }

  /** @param {Record<string, string | null>} changes */
  #changeAddress(changes) {
    return this.#table.enqueue(() => {
      navigate({ ...changes, offset: null });
      return this.refresh();
    });
  }

  /**
   * Returns the page at `offset`, or the last page if `offset` is past the end.
   * @param {number} offset
   * @returns {Promise<RedirectList & {offset: number}>}
   */
  async #fetchPage(offset) {
    const { hosts, verdict } = route();
    const page = await this.#result.get("redirects", { hosts, status: verdict, offset, limit: PAGE_SIZE });
    return offset > 0 && offset >= page.total
      ? this.#fetchPage(Math.max(0, page.total - PAGE_SIZE))
      : { ...page, offset };
  }

  /** @param {RedirectList & {offset: number}} page */
  #drawPage({ rows, total, offset, counts }) {
    [this.#offset, this.#total] = [offset, total];
    remember({ offset: offset || null });
    this.#table.setRows(rows);
    this.#drawFilters(counts);
    /** @type {(label: string, direction: 1 | -1, disabled: boolean) => HTMLElement} */
    const createButton = (label, direction, disabled) => {
      const onclick = () => this.#table.enqueue(() => this.#turnPage(direction));
      return h("button", { type: "button", disabled, onclick }, label);
    };
    const range = `${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`;
    const isLastPage = offset + rows.length >= total;
    const pager = [createButton("Previous", -1, !offset), h("span.muted", range), createButton("Next", 1, isLastPage)];
    fill(this.#footer, total === 0 ? h("span.muted", "No row has this status.") : total > rows.length && pager);
  }

  /** @param {Record<string, number>} counts */
  #drawFilters(counts) {
    const { verdict } = route();
    const entries = Object.entries(STATUS_LABELS).filter(([status]) => this.#result.live || counts[status]);
    const buttons = entries.map(([status, label]) => {
      const onclick = () => this.#changeAddress({ verdict: verdict === status ? null : status });
      const text = `${label} ${number(counts[status] ?? 0)}`;
      return h(
        "button",
        { type: "button", "aria-pressed": verdict === status, onclick },
        h(`span.dot.${status}`),
        text,
      );
    });
    fill(this.#filters, buttons);
  }

  /** @param {1 | -1} direction */
  async #turnPage(direction) {
    const { rows } = this.#table;
    if (direction > 0 ? this.#offset + rows.length >= this.#total : this.#offset === 0) return false;
    // Decided rows stay on screen, but no longer pass the server's filter, so they do not advance the offset.
    const { verdict } = route();
    const step = direction > 0 ? rows.filter((row) => !verdict || row.status === verdict).length : -PAGE_SIZE;
    this.#drawPage(await this.#fetchPage(Math.max(0, this.#offset + step)));
    this.element.scrollIntoView({ block: "start" });
    return true;
  }

  get #storageScope() {
    // Targets are on the old origin for a preview, and on the new one for a domain move.
    const { hosts, preview, domainMove } = route();
    const originMode = hosts ?? (preview ? "preview" : domainMove ? "domain-move" : null);
    return JSON.stringify([...this.#result.status.sources, originMode]);
  }

  /** @param {Decision[]} decisions */
  #postDecisions(decisions, skipInvalid = false) {
    return this.#result.post("redirects/decisions", { decisions, skipInvalid }, { hosts: route().hosts });
  }

  /**
   * @param {Decision} decision
   * @returns {Promise<Redirect | undefined>}
   */
  async #saveDecision(decision) {
    const scope = this.#storageScope;
    const { rows, counts } = await this.#postDecisions([decision]);
    this.#drawFilters(counts);
    // The next row does not wait for the disk. IndexedDB commits its transactions in order.
    storeDecision(scope, decision).catch(() =>
      showNotice("This browser cannot store decisions. Download the sheet before the server drops the result."),
    );
    return rows[0];
  }

  /**
   * Sends the decisions stored for these sources to a result that has none. Returns how many still apply.
   * @param {Record<string, number>} counts
   */
  async #restoreDecisions(counts) {
    const { hosts } = route();
    if (!this.#result.live || this.#restoredHosts.has(hosts)) return 0;
    this.#restoredHosts.add(hosts);
    const decisions = counts.accepted || counts.rejected ? [] : await loadDecisions(this.#storageScope).catch(() => []);
    let restoredCount = 0;
    for (let start = 0; start < decisions.length; start += RESTORE_BATCH_SIZE) {
      const { rows } = await this.#postDecisions(decisions.slice(start, start + RESTORE_BATCH_SIZE), true);
      restoredCount += rows.length;
    }
    const message = `Restored ${plural(restoredCount, "decision")} from an earlier comparison of these sources.`;
    fill(this.#messages, restoredCount > 0 && banner("plain", message));
    return restoredCount;
  }

  #createHostsQuestion() {
    /** @type {(hosts: string, label: string) => HTMLElement} */
    const createChoice = (hosts, label) =>
      h("button", { type: "button", onclick: () => this.#changeAddress({ hosts }) }, label);
    const preview = createChoice("preview", "A preview of the same site");
    const choices = h(".line", preview, createChoice("domain-move", "The site's new domain"));
    const question = "Redirects must never point at a preview by accident. What is the “after” side?";
    return placeholder("compare", "The two sides are on different hosts", question, choices);
  }

  #createToolbar() {
    const { hosts } = route();
    const attributes = { type: "button", title: "Choose again", onclick: () => this.#changeAddress({ hosts: null }) };
    const token = hosts && h("button.token", attributes, `As a ${hosts.replace("-", " ")}`, icon("close"));
    /** @param {string} format */
    const download = (format) => this.#download(format);
    const menus = this.#result.live && [
      downloadMenu("Download the sheet", SHEET_FORMATS, download),
      downloadMenu("Download server rules", SERVER_FORMATS, download),
    ];
    return h(".toolbar", this.#filters, token, menus && h(".menus", menus));
  }

  /** @param {string} format */
  async #download(format) {
    await this.#table.enqueue(() => {});
    const headers = await this.#result.download("redirects/export", { format, hosts: route().hosts });
    const ruleCount = headers.get("X-Siteatlas-Rule-Count");
    if (ruleCount === null) return;
    const omissions = decodeURIComponent(headers.get("X-Siteatlas-Omitted") ?? "");
    const message = `The file holds ${plural(Number(ruleCount), "redirect")}, from the sure and accepted rows. `;
    fill(this.#messages, banner(omissions ? "warn" : "plain", h("span", { role: "status" }, message, omissions)));
  }
}
