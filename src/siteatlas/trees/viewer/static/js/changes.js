// Details of a comparison: the old and new items of a list field, and the URLs that a side lists more than once.

import { fill, h, link, placeholder } from "./dom.js";
import { number } from "./format.js";
import { paged, partFrom } from "./paging.js";

/** @import { ChangedItem, Duplicate, Result } from "./types.js" */

/**
 * Returns the items of a changed field on each side. Those that the other side lacks are emphasized.
 * @param {{before?: ChangedItem[] | null, after?: ChangedItem[] | null}} note
 */
export function createValueComparison({ before, after }) {
  if (!before || !after) return null;
  /** @type {(title: string, items: ChangedItem[], tone: string) => HTMLElement[]} */
  const renderSide = (title, items, tone) => {
    const rows = items.map(({ text, differs }) => h(differs ? `li.differs.${tone}` : "li.muted", text));
    return [h("dt", title), h("dd", rows.length > 0 ? h("ul", rows) : h("span.muted", "none"))];
  };
  return h("dl.values", renderSide("Before", before, "removed"), renderSide("After", after, "added"));
}

/** @param {Duplicate} duplicate */
function createDuplicateItem({ side, url, count, entries }) {
  const rows = entries.map(({ loc, sitemap }) => h("p.muted", loc, sitemap && [" in ", link(sitemap)]));
  const chip = h("span.chip", side === "before" ? "Before" : "After");
  return h("li.problem", chip, h("div", h("h3", link(url)), rows), h("span.muted", `${number(count)} entries`));
}

/** @param {Result} result */
export function createDuplicatesPanel(result) {
  const element = h(".card");
  /** @param {object} range */
  const fetchRows = (range) => result.get("duplicates", range);
  async function refresh() {
    if (result.status.state === "running") return fill(element, placeholder("compare", "Comparing…"));
    const firstPage = await fetchRows(partFrom(0));
    const list = h("ul.list");
    const title = result.status.complete ? "No duplicates" : "No duplicates in what was read";
    if (!firstPage.total) return fill(element, placeholder("compare", title));
    return fill(element, list, paged(list, firstPage, fetchRows, createDuplicateItem));
  }
  return { element, refresh };
}
