// A result that is embedded in an offline file. It answers as the API does, from tables stored by column.

import { buildSearchPatterns } from "./search.js";

const [SECTIONS, PARTS] = [60, 16];

function rowOf(table, index) {
  return Object.fromEntries(Object.entries(table).map(([name, column]) => [name, column[index]]));
}

function rowsOf(table) {
  return (Object.values(table)[0] ?? []).map((_, index) => rowOf(table, index));
}

export class SavedResult {
  live = false;
  #filtered = {};

  constructor(data) {
    this.data = data;
    this.status = data.status;
    this.notes = Map.groupBy(rowsOf(data.notes), (note) => note.url);
    this.pages = data.pages.loc ?? [];
    // An audit has a second tree, with a row for each occurrence of each finding.
    this.occurrences = data.occurrences && new SavedResult({ ...data.occurrences, status: data.status });
  }

  async get(part, query = {}) {
    const [name, number] = part.split("/");
    if (query.finding && this.occurrences) return this.occurrences.get(part, query);
    if (name === "tree") return this.#window(query);
    if (name === "sections") return this.#sections(query.url);
    if (name === "notes") return { notes: this.notes.get(query.url) ?? [] };
    if (name === "entries") return { entry: rowOf(this.data.pages, number), notes: this.notes.get(this.pages[number]) ?? [] };
    const { rows, ...rest } = this.data[`${name}:${query.hosts}`] ?? this.data[name];
    const chosen = query.status ? rows.filter((row) => row.status === query.status) : rows;
    return rows ? { ...rest, total: chosen.length, rows: chosen.slice(query.offset, query.offset + query.limit) } : rest;
  }

  /** The top folders, each with its `children`: subfolders, then the numbers of its pages. */
  #tops({ by, q = "", mark = "", month = "", finding = "", folder: section = "", part = "" }) {
    const key = JSON.stringify([by, q, mark, month, finding, section, part]);
    if (this.#filtered.key === key) return this.#filtered.tops;
    const { folders: table, pages } = this.data.layouts[by];
    const patterns = buildSearchPatterns(q);
    const sectionEntries = (section || part) && this.#findSectionEntries(section, part);
    const pagesOnly = month || finding || sectionEntries;
    const filtering = patterns.length > 0 || mark || pagesOnly;
    const { mappedLoc, beforeLoc, finding: findings } = this.data.pages;
    const passes = (url, ...spellings) =>
      patterns.every((pattern) => [url, ...spellings].some((spelling) => pattern.test(spelling ?? ""))) &&
      (!mark || this.notes.get(url)?.some((note) => note.mark === mark || note.topic === mark));
    const folders = rowsOf(table).map((row) => ({
      ...row,
      marks: Object.fromEntries(this.status.marks.map((name) => [name, row[name]])),
      ...(filtering && { count: 0, marks: {}, lastmod: null, hit: false }),
      children: [],
      pages: [],
    }));
    const byNumber = new Map(folders.map((folder) => [folder.folder, folder]));
    const tally = (folder, url, count, day) => {
      const marks = Object.keys(this.#marks(url));
      for (; folder; folder = byNumber.get(folder.parent)) {
        Object.assign(folder, { hit: true, count: folder.count + count });
        if (day > (folder.lastmod ?? "")) folder.lastmod = day;
        for (const name of marks) folder.marks[name] = (folder.marks[name] ?? 0) + 1;
      }
    };
    pages.number.forEach((entry, place) => {
      const [url, day, folder] = [this.pages[entry], this.#day(entry), byNumber.get(pages.folder[place])];
      if ((finding && findings?.[entry] !== Number(finding)) || (sectionEntries && !sectionEntries.has(entry))) return;
      if (filtering && !(passes(url, mappedLoc?.[entry], beforeLoc?.[entry]) && (day ?? "").startsWith(month))) return;
      folder?.pages.push(entry);
      if (filtering) tally(folder, url, 1, day);
    });
    if (filtering && by === "sitemap" && !pagesOnly) folders.filter((folder) => passes(folder.url)).forEach((folder) => tally(folder, folder.url, 0));
    const tops = [];
    for (const folder of folders) if (!filtering || folder.hit) (byNumber.get(folder.parent)?.children ?? tops).push(folder);
    this.#filtered = { key, tops };
    return tops;
  }

  /** The entries that a treemap tile counts: all of a folder, its `own` pages, or the `rest` of its subfolders. */
  #findSectionEntries(url, part) {
    const { folders: table, pages } = this.data.layouts.path;
    const folders = rowsOf(table);
    const section = url ? folders.find((folder) => folder.url === url)?.folder : null;
    const subfolders = folders.filter((folder) => folder.parent === section).sort((a, b) => b.count - a.count);
    const included = new Set(part === "rest" ? subfolders.slice(SECTIONS).map((folder) => folder.folder) : [section]);
    if (part !== "own") for (const folder of folders) if (included.has(folder.parent)) included.add(folder.folder);
    return new Set(pages.number.filter((_, index) => included.has(pages.folder[index])));
  }

  #day(entry) {
    return this.data.pages.modified?.[entry]?.slice(0, 10) ?? null;
  }

  #marks(url) {
    return Object.fromEntries((this.notes.get(url) ?? []).map((note) => [note.mark, 1]));
  }

  #window({ depth, toggle = [], offset = 0, limit, locate, entry: preferredEntry, ...filter }) {
    const [tops, toggled, rows] = [this.#tops(filter), new Set(toggle), []];
    let [index, located] = [0, null];
    const visit = (folders, above, level, siblings) => {
      folders.forEach((folder, place) => {
        const usually = depth == null ? level === 1 && (!folder.pages.length || tops.length === 1) : level <= depth;
        const [open, children] = [usually !== toggled.has(folder.id), folder.children.length + folder.pages.length];
        const below = { parentIndex: index, parentUrl: folder.url };
        if (index >= offset && index < offset + limit) {
          rows.push({ ...folder, ...above, type: "folder", index, level, open, children, position: place + 1, siblings });
        }
        index++;
        if (!open) return;
        visit(folder.children, below, level + 1, children);
        for (let n = Math.max(0, offset - index); n < Math.min(folder.pages.length, offset + limit - index); n++) {
          const entry = folder.pages[n];
          const page = { entry, url: this.pages[entry], lastmod: this.#day(entry), marks: this.#marks(this.pages[entry]) };
          const position = folder.children.length + n + 1;
          rows.push({ ...page, ...below, type: "page", index: index + n, level: level + 1, position, siblings: children });
        }
        for (const [n, entry] of locate ? folder.pages.entries() : []) {
          if (this.pages[entry] === locate && (located === null || entry === Number(preferredEntry))) located = index + n;
        }
        index += folder.pages.length;
      });
    };
    visit(tops, { parentIndex: null, parentUrl: null }, 1, tops.length);
    return { total: index, count: tops.reduce((sum, top) => sum + top.count, 0), rows, located };
  }

  #sections(url) {
    const folders = rowsOf(this.data.layouts.path.folders);
    const under = Map.groupBy(folders, (folder) => folder.parent);
    let here = folders.find((folder) => folder.url === url);
    const below = () => under.get(here?.folder ?? null) ?? [];
    if (!here) while (below().length === 1 && !here?.own) here = below()[0];
    const largest = (some = [], most) => some.toSorted((a, b) => b.count - a.count).slice(0, most);
    const sections = largest(below(), SECTIONS).map((section) => ({ ...section, parts: largest(under.get(section.folder), PARTS) }));
    const whole = here ? here.count - here.own : below().reduce((sum, top) => sum + top.count, 0);
    const rest = { folders: below().length - sections.length, count: sections.reduce((left, one) => left - one.count, whole) };
    const trail = [];
    for (; here; here = folders.find((folder) => folder.folder === here.parent)) trail.unshift(here);
    return { trail, sections, rest };
  }
}
