// How one row of the tree looks.

import { h, icon } from "./dom.js";
import { number, plural, relative, shortNumber } from "./format.js";
import { createRowName } from "./row-name.js";

export const STATUSES = {
  pending: "Reading…",
  failed: "Failed",
  partial: "Partly read",
  repeated: "Listed before",
  cycle: "Cycle",
  skipped: "Not read",
};
const SIGNS = { added: "+", removed: "−", changed: "~", moved: "→", unknown: "?", error: "✕", warning: "!", info: "i", accepted: "✓" };

/** A mark by name or, on a folder, by sign and count. */
export function markChip(mark, count) {
  const sign = h("span.sign", { "aria-hidden": true }, SIGNS[mark]);
  if (count === undefined) return h(`span.chip.${mark}`, sign, h("span.word", mark));
  return h(`span.chip.${mark}`, { title: `${number(count)} ${mark}` }, sign, shortNumber(count), h("span.unseen", ` ${mark}`));
}

export function statusChip(status) {
  return STATUSES[status] && h(`span.chip.${status}`, STATUSES[status]);
}

function nameOf(row, by) {
  if (by === "sitemap") {
    const name = relative(row.url, row.parentUrl);
    return row.type === "folder" && row.parentUrl ? name.replace(/^\/(?=[^/]+$)/, "") : name;
  }
  if (row.type === "folder") return row.name;
  // By path alone, since in a comparison the folder may be production's and the page a preview's.
  const [page, folder] = [row.url, row.parentUrl.slice(0, -1)].map((url) => url.replace(/^[^/]*:\/+[^/?#]*/, ""));
  return page.startsWith(folder) ? page.slice(folder.length).replace(/^\/(?=[^?#])/, "") || "/" : page;
}

/** `whole` is the count that a folder's bar is a share of. */
export function rowElement(row, { by, q = "" }, whole, adjacentRows) {
  const isFolder = row.type === "folder";
  const counted = isFolder && (row.count > 0 || !STATUSES[row.status]);
  const adjacentNames = adjacentRows.filter((other) => other?.parentIndex === row.parentIndex).map((other) => nameOf(other, by));
  const failuresBelow = row.failures - ["failed", "partial"].includes(row.status);
  return h(
    `.row.${row.type}`,
    {
      role: "treeitem",
      "aria-level": row.level,
      "aria-posinset": row.position,
      "aria-setsize": row.siblings,
      "aria-expanded": row.children ? row.open : null,
      "data-status": row.status,
      style: { "--level": row.level - 1 },
    },
    h("span.twisty", row.children > 0 && icon("chevron")),
    icon(row.type),
    createRowName(nameOf(row, by), { url: row.url, query: q, adjacentNames }),
    statusChip(row.status),
    failuresBelow > 0 && h("span.chip.failed", `${number(failuresBelow)} failed`),
    h("span.marks", Object.entries(row.marks).map(([mark, count]) => count > 0 && markChip(mark, isFolder ? count : undefined))),
    h("span.date", row.lastmod),
    h("span.count", { title: counted && plural(row.count, "URL") }, counted && number(row.count)),
    h("span.share", counted && h("span", { style: { width: `${(100 * row.count) / (whole || 1)}%` } })),
  );
}
