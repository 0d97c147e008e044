// The head of a result: what was read, how far it got, and its figures.

import { banner, fill, h, icon } from "./dom.js";
import { downloadMenu, FORMATS } from "./downloads.js";
import { capital, number, plural, siteName } from "./format.js";
import { showNotice } from "./notices.js";
import { linkOptionNames } from "./options.js";

const KINDS = { scan: "Site tree", check: "Audit", diff: "Comparison" };

function stateChip({ state, complete, truncated }) {
  if (state === "running") return h("span.chip.pending", "Reading…");
  if (state === "cancelled") return h("span.chip.warning", "Cancelled");
  if (!complete) return h("span.chip.error", "Incomplete");
  return truncated ? h("span.chip.warning", "Stopped at the limit") : h("span.chip.sure", icon("check"), "Complete");
}

function figures({ kind, count, documents, summary, newest, state, pages, crawled }) {
  const figure = (label, value, tone) => h(".figure", h("dt", tone && h(`span.dot.${tone}`), label), h("dd", value));
  const tallies = (...names) => names.map(([name, label]) => figure(label ?? capital(name), number(summary[name]), name));
  if (kind === "diff" && summary) {
    const duplicates = [["duplicatesBefore", "Duplicates before"], ["duplicatesAfter", "Duplicates after"]].filter(([name]) => summary[name]);
    return tallies(["added"], ["removed"], ["moved", "Of which moved"], ["changed"], ...(summary.unknown ? [["unknown"]] : []), ["unchanged"], ...duplicates);
  }
  const sitemaps = state === "running" ? `${number(documents.read)} of ${number(documents.expected)}` : number(documents.read);
  return [
    !(crawled && state === "running") && figure(kind === "scan" || summary ? "URLs" : "URLs read", number(count)),
    !crawled && figure("Sitemaps read", sitemaps),
    pages && figure("Pages checked", state === "running" && pages.expected ? `${number(pages.checked)} of ${number(pages.expected)}` : number(pages.checked)),
    documents.failed > 0 && figure("Sitemaps failed", number(documents.failed), "error"),
    kind === "check" && summary ? tallies(["error", "Errors"], ["warning", "Warnings"], ["info", "Notices"]) : newest && figure("Newest change (UTC)", newest),
  ];
}

function asSentence(note) {
  return linkOptionNames(`${(/^[a-z]+ /.test(note) ? capital(note) : note).replace(/\.$/, "")}. `);
}

function warnings(status, showProblems) {
  const { state, kind, complete, problems, notes, omitted = [], gate, filters = [], incompleteSides = [] } = status;
  const sides = incompleteSides.length > 0 ? ` on the ${incompleteSides.map((side) => `“${side}”`).join(" and the ")} side` : "";
  const why = h("button.plain", { type: "button", onclick: showProblems }, "See why");
  const partial = h("strong", "This result is partial. ");
  return [
    state === "cancelled" && banner("warn", partial, `The ${kind === "scan" ? "scan" : KINDS[kind].toLowerCase()} was cancelled, so the counts hold only what had been read. `, problems.lost > 0 && why),
    state === "done" && !complete && banner("bad", partial, `${plural(problems.lost, "problem")}${sides} kept pages from being read, and the counts leave those out. `, why),
    gate && banner(gate.passed ? "plain" : "bad", h("strong", gate.passed ? "Gate passed. " : "Gate failed. "), gate.causes.map(asSentence)),
    filters.length > 0 && banner("plain", h("strong", "Filters: "), linkOptionNames(filters.join("; "))),
    omitted.length > 0 && banner("warn", h("strong", "This file is abridged. "), omitted.join(" ")),
    notes.length > 0 && banner("plain", notes.map(asSentence)),
  ];
}

function actions(result, again) {
  const { state, kind, crawled, summary } = result.status;
  if (!result.live) return null;
  if (state === "running") return h("button", { type: "button", onclick: () => result.cancel().catch((error) => showNotice(error.message)) }, icon("close"), "Cancel");
  const download = async (format) => {
    const omissions = (await result.download("export", { format })).get("X-Siteatlas-Omitted");
    if (omissions) showNotice(decodeURIComponent(omissions));
  };
  const label = h("span", { "aria-live": "polite" }, "Copy link");
  const copy = async () => {
    if (!navigator.clipboard) return prompt("The link to this view", location.href); // There is none without HTTPS.
    await navigator.clipboard.writeText(location.href);
    fill(label, "Copied");
    return setTimeout(() => fill(label, "Copy link"), 1500);
  };
  return [
    h("button", { type: "button", onclick: again }, "Run again"),
    h("button", { type: "button", onclick: copy }, icon("link"), label),
    crawled && downloadMenu("Download the sitemap", { sitemap: "Sitemap of the crawl (XML)" }, download),
    (summary || kind === "scan") && downloadMenu("Download", FORMATS, download),
  ];
}

export function summaryView(result, showProblems, again) {
  const [title, buttons, numbers, notices] = [h(".title"), h(".actions"), h("dl.figures"), h(".stack")];
  const progress = h("progress", { "aria-label": "Progress" });
  let drawnState;
  function update() {
    const { status } = result;
    if (status.state !== drawnState) {
      const names = status.sources.map((name, place) => [place > 0 && icon("arrow"), h("span", siteName(name))]);
      const readAt = h("span.muted.read-at", "Read ", h("time", { datetime: status.readAt }, `${status.readAt.slice(0, 16).replace("T", " ")} UTC`));
      fill(title, h(".line", h("span.eyebrow", KINDS[status.kind]), h("span", { role: "status" }, stateChip(status)), readAt), h("h1", { tabindex: -1 }, names));
      fill(buttons, actions(result, again));
      document.title = `${status.sources.map(siteName).join(" → ")} · ${KINDS[status.kind]} · siteatlas`;
    }
    drawnState = status.state;
    const { read, failed, expected } = status.documents;
    progress.hidden = status.state !== "running";
    if (status.pages?.expected) progress.value = status.pages.checked / status.pages.expected;
    else if (read + failed > 0 && read + failed < expected) progress.value = (read + failed) / expected;
    else progress.removeAttribute("value");
    fill(numbers, figures(status));
    fill(notices, warnings(status, showProblems));
  }
  return { element: h("section.summary", h("header", title, buttons), numbers, progress, notices), update };
}
