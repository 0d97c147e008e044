// The tree's tab: search and filters, the tree, and the details beside it.

import { Details } from "./details.js";
import { failure, fill, h, icon, iconButton, placeholder } from "./dom.js";
import { capital, number, period, plural } from "./format.js";
import { clearNotice, showNotice } from "./notices.js";
import { navigate, remember, route } from "./route.js";
import { TreeView } from "./tree.js";

const EVERY_LEVEL = 99;
const FEW_CHANGES = 100;
const TYPING_PAUSE = 90;
const LAYOUTS = { sitemap: "By sitemap", path: "By path" };
const FOLDER_PARTS = { own: "Pages directly in", rest: "Smaller sections of" };
export const NO_FILTERS = { q: null, mark: null, month: null, finding: null, folder: null, part: null };
export const NO_SELECTION = { page: null, entry: null };

export function explorer(result) {
  const details = new Details(result, () => (remember(NO_SELECTION), tree.element.focus()));
  const [filters, overlay, tally] = [h(".filters"), h(".overlay"), h("span", { role: "status" })];
  const tree = new TreeView(result, {
    loaded: describe,
    failed: reportFailure,
    selected: (row, opened) => {
      if (!element.isConnected) return;
      selectionPending = false;
      remember(row.type === "page" ? { page: row.url, entry: row.entry } : NO_SELECTION);
      details.show(row, opened);
    },
    toggled: (ids) => remember({ toggle: ids.join(".") }),
  });
  let typing;
  const search = h("input", {
    type: "search",
    placeholder: "Search URLs",
    "aria-label": "Search URLs",
    spellcheck: "false",
    maxlength: 500,
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => element.isConnected && change({ q: search.value }, route().q ? remember : navigate), TYPING_PAUSE);
    },
    onkeydown: (event) => event.key === "ArrowDown" && (event.preventDefault(), tree.element.focus()),
  });
  const isFiltered = ({ q, mark, month, finding, folder, part }) => Boolean(q?.trim() || mark || month || finding || folder || part);
  let selectionPending = false;

  function query() {
    const { by, q, mark, month, finding, folder, part, depth, toggle } = route();
    const { kind, count, layouts, depth: preferred } = result.status;
    const showsAll = isFiltered(route()) || (kind === "diff" && count <= FEW_CHANGES);
    return {
      ...{ by: layouts.includes(by) ? by : layouts[0], q, mark, month, finding, folder, part },
      depth: depth ? Number(depth) : showsAll ? EVERY_LEVEL : preferred,
      toggle: toggle?.split(".").map(Number),
    };
  }

  function change(changes, record = navigate) {
    record({ depth: null, toggle: null, ...NO_SELECTION, ...changes });
    show();
  }

  async function show(fromHistory = false) {
    const wanted = query();
    if (fromHistory || document.activeElement !== search) search.value = wanted.q ?? "";
    drawFilters(wanted);
    details.clear();
    details.finding = wanted.finding;
    selectionPending = true;
    await restoreSelectionAfter(tree.show(wanted));
  }

  /** Select the page that the address names, once the rows are final. */
  async function restoreSelectionAfter(loading) {
    const isFinal = result.status.state !== "running";
    await loading;
    const { page, entry } = route();
    if (!isFinal || !selectionPending || !page || (await tree.selectPage(page, entry).catch(() => null)) !== false) return;
    remember(NO_SELECTION);
    showNotice(`The selected page is not in this view: ${page}`);
  }

  function reportFailure(error) {
    if (!element.isConnected) return;
    if (!tree.hasRows) return void fill(overlay, failure(error));
    showNotice(error.message);
    // An expired result is read again, for the requested view.
    if (error.code === "EXPIRED") return;
    remember({ ...NO_FILTERS, ...tree.query, toggle: tree.query.toggle?.join(".") });
    details.finding = tree.query.finding;
    drawFilters(tree.query);
  }

  function drawFilters({ by, mark, month, finding, folder, part }) {
    const focused = filters.contains(document.activeElement) && document.activeElement.dataset.key;
    const { layouts, marks } = result.status;
    const toggle = (key, pressed, changes, ...content) =>
      h("button", { type: "button", "data-key": key, "aria-pressed": pressed, onclick: () => change(changes) }, content);
    const removable = (text, changes) => h("button.token", { type: "button", title: "Remove this filter", onclick: () => change(changes) }, h("span", text), icon("close"));
    const markToggles = marks.map((name) =>
      toggle(name, mark === name, { mark: mark === name ? null : name }, h(`span.dot.${name}`), capital(name)),
    );
    fill(
      filters,
      mark && !marks.includes(mark) && removable(mark, { mark: null }),
      finding && removable(result.status.findingRules?.[finding] ?? "Finding", { finding: null }),
      (folder || part) && removable(`${FOLDER_PARTS[part] ?? "In"} ${folder ?? "all sites"}`, { folder: null, part: null }),
      month && removable(period(month), { month: null }),
      markToggles.length > 0 && h(".segments", { role: "group", "aria-label": "Filter by mark" }, markToggles),
      layouts.length > 1 &&
        h(".segments", { role: "group", "aria-label": "Arrange" }, Object.entries(LAYOUTS).map(([name, label]) => toggle(name, by === name, { by: name }, label))),
    );
    if (focused) filters.querySelector(`[data-key="${focused}"]`)?.focus();
  }

  function describe({ total, count }) {
    const { state, kind, complete, count: whole, listed = whole } = result.status;
    const filtered = isFiltered(tree.query);
    const searched = plural(Math.max(count, listed), listed < whole ? "listed URL" : "URL");
    fill(tally, tree.query.finding ? plural(count, "occurrence") : filtered ? `${number(count)} of ${searched} match` : plural(count, "URL"));
    clearNotice();
    const clear = h("button", { type: "button", onclick: () => change(NO_FILTERS) }, "Clear the filters");
    if (total) fill(overlay);
    else if (state === "running") fill(overlay, h(".skeleton", Array.from({ length: 7 }, () => h("span"))));
    else if (filtered) fill(overlay, placeholder("search", "No URL matches", `${kind === "diff" ? "The tree holds only the pages that differ. " : ""}Try fewer words, or another part of the address.`, clear));
    else if (kind === "diff" && complete) fill(overlay, placeholder("check", "No differences", "Both sides list the same pages."));
    else if (kind === "diff") fill(overlay, placeholder("alert", "No differences in what was read", "The comparison is partial, so other pages may differ."));
    else fill(overlay, placeholder("folder", "No pages", "Nothing that was read lists a page."));
  }

  const element = h(
    ".card.explorer",
    h(
      ".toolbar",
      h("label.search", icon("search"), search),
      filters,
      h(".fold", iconButton("expand", "Open every folder", () => change({ depth: EVERY_LEVEL })), iconButton("collapse", "Close every folder", () => change({ depth: 0 }))),
    ),
    h(".pane", h(".columns", tally, h("span.date", "Modified (UTC)"), h("span.count", "URLs")), tree.element, overlay),
    details.element,
  );
  const refresh = () => {
    drawFilters(tree.query);
    tree.query = query();
    return restoreSelectionAfter(tree.refresh());
  };
  return { element, show, refresh, focus: () => tree.element.focus() };
}
