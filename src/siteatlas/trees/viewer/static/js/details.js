// Everything known about the selected page or folder.

import { createValueComparison } from "./changes.js";
import { banner, failure, fill, h, icon, iconButton, link } from "./dom.js";
import { capital, number, plural } from "./format.js";
import { linkOptionNames } from "./options.js";
import { markChip, STATUSES } from "./rows.js";

const LISTED = 50;

function facts(pairs) {
  return h("dl", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

function group(title, items, describe, total = items?.length) {
  if (!items?.length) return null;
  const more = total > LISTED && h("li.muted", `and ${number(total - LISTED)} more`);
  return h("section", h("h3", title, h("span.muted", ` ${number(total)}`)), h("ul", items.slice(0, LISTED).map((item) => h("li", describe(item))), more));
}

function notesOf(notes) {
  const topic = (note) => note.topic !== note.mark && h("code", note.topic);
  return notes.length > 0 && h("ul.notes", notes.map((note) => h("li", h(".line", markChip(note.mark), topic(note)), note.text && h("p", note.text), createValueComparison(note))));
}

function pageDetails({ entry, notes }) {
  const caption = (text) => text && h("p", text);
  return [
    h("h2", link(entry.loc)),
    notesOf(notes),
    facts([
      ["Last modified", entry.lastmod ?? (!entry.modified && h("span.muted", "Not given"))],
      ["Date in UTC", entry.modified?.replace("T", " ").replace("Z", "")],
      ["Changes", entry.changefreq],
      ["Priority", entry.priority],
      ["Listed in", entry.sitemap && link(entry.sitemap)],
      ["Line", entry.line],
    ]),
    group("Linked from", entry.linkedFrom, (url) => link(url), entry.linkedFromCount),
    group("Alternates", entry.alternates, (one) => h(".line", h("span.chip", one.hreflang ?? one.media ?? one.rel), link(one.href))),
    group("Images", entry.images, (one) => [caption(one.title ?? one.caption), link(one.loc)]),
    group("Videos", entry.videos, (one) => [caption(one.title), link(one.contentLoc ?? one.playerLoc)]),
    group("News", entry.news, (one) => [caption(one.title), h("p.muted", [one.publicationName, one.publicationDate].filter(Boolean).join(" · "))]),
  ];
}

function folderDetails(row, { notes }) {
  return [
    h("h2", row.status ? link(row.url) : h("span.url", row.url)),
    row.reason && banner("bad", linkOptionNames(capital(row.reason))),
    notesOf(row.status ? notes : []),
    facts([
      ["Holds", plural(row.count, "URL")],
      ["Newest (UTC)", row.lastmod],
      ["Status", STATUSES[row.status]],
      ["Listed in", row.status && row.parentUrl && link(row.parentUrl)],
      ...Object.entries(row.marks).map(([mark, count]) => [markChip(mark), count && number(count)]),
    ]),
  ];
}

export class Details {
  #wanted;
  #busy = false;

  /** The finding whose occurrences the tree lists, if any. Entry indexes are relative to it. */
  finding;

  constructor(result, onClose) {
    this.result = result;
    this.onClose = onClose;
    this.element = h("aside.details", { "aria-label": "Details" });
    this.clear();
  }

  clear() {
    this.#wanted = null;
    this.element.classList.remove("opened");
    const keys = (...names) => h("dt", names.map((name) => h("kbd", name)));
    const help = h("dl", keys("↑", "↓"), h("dd", "Move"), keys("←", "→"), h("dd", "Close, open"), keys("/"), h("dd", "Search"));
    fill(this.element, h(".hint", icon("page"), h("p", "Select a page to see its dates, alternates, images and sitemap."), help));
  }

  /** `opened` says that the user asked for it, which on a phone brings up the sheet. */
  async show(row, opened) {
    this.#wanted = row;
    this.element.classList.toggle("opened", opened);
    if (this.#busy) return;
    this.#busy = true;
    for (let shown; this.#wanted && shown !== this.#wanted; ) {
      shown = this.#wanted;
      const content = await this.#content(shown).catch(failure);
      const kind = shown.type === "page" ? "Page" : shown.status ? "Sitemap" : "Folder";
      const close = iconButton("close", "Close the details", () => (this.onClose(), this.clear()));
      if (shown === this.#wanted) fill(this.element, h("header", h("span.eyebrow", kind), close), content);
    }
    this.#busy = false;
  }

  async #content(row) {
    if (row.type === "page") return pageDetails(await this.result.get(`entries/${row.entry}`, { finding: this.finding }));
    return folderDetails(row, await this.result.get("notes", { url: row.url }));
  }
}
