// A whole result: its summary and its tabs. The live app and the offline file both show this.

import { createDuplicatesPanel } from "./changes.js";
import { failure, fill, h, placeholder } from "./dom.js";
import { explorer, NO_FILTERS, NO_SELECTION } from "./explorer.js";
import { findingsPanel } from "./findings.js";
import { number } from "./format.js";
import { monthChart } from "./months.js";
import { problemsPanel } from "./problems.js";
import { RedirectReview } from "./redirect-review.js";
import { navigate, route } from "./route.js";
import { summaryView } from "./summary.js";
import { treemap } from "./treemap.js";

function chartsPanel(result, openTree) {
  const charts = [treemap(result, openTree), monthChart(result, openTree)];
  return { element: h(".stack", charts.map((chart) => chart.element)), refresh: () => Promise.all(charts.map((chart) => chart.refresh())) };
}

const PANELS = {
  tree: ["Tree", explorer],
  charts: ["Charts", chartsPanel],
  findings: ["Findings", findingsPanel],
  redirects: ["Redirects", (result) => new RedirectReview(result)],
  duplicates: ["Duplicates", createDuplicatesPanel],
  problems: ["Problems", problemsPanel],
};
const TABS = {
  scan: ["tree", "charts", "problems"],
  check: ["findings", "tree", "charts", "problems"],
  diff: ["tree", "redirects", "duplicates", "charts", "problems"],
};

/** Call `update` whenever the result's status has changed. `again` runs the job anew. */
export function resultView(result, again) {
  const names = TABS[result.status.kind];
  const [panels, badge, body] = [{}, h("span.badge"), h(".panel", { role: "tabpanel" })];
  const summary = summaryView(result, () => open("problems"), again);
  const tabs = names.map((name) =>
    h("button", { type: "button", role: "tab", id: `tab-${name}`, onclick: () => open(name) }, PANELS[name][0], name === "problems" && badge),
  );
  let [current, busy, stale] = [null, false, false];

  let left = false;

  /** A cancelled audit or comparison may have only its problems. */
  function lacksResult() {
    const { state, kind, summary } = result.status;
    return state === "cancelled" && kind !== "scan" && !summary && current !== "problems";
  }

  function open(name, changes) {
    navigate({ tab: name === names[0] ? null : name, ...(name !== current && NO_SELECTION), ...changes });
    return draw(name);
  }

  function draw(name) {
    current = names.includes(name) ? name : names[0];
    tabs.forEach((tab, place) => Object.assign(tab, { ariaSelected: names[place] === current, tabIndex: names[place] === current ? 0 : -1 }));
    body.setAttribute("aria-labelledby", `tab-${current}`);
    const panel = (panels[current] ??= PANELS[current][1](result, openTree));
    fill(body, panel.element);
    return load(() => (panel.show ?? panel.refresh)(true));
  }

  async function load(work) {
    const tab = current;
    if (left) return;
    if (lacksResult()) return void fill(body, h(".card", placeholder("alert", "There is no result", "The work was cancelled before everything was read.")));
    await work().catch((error) => tab === current && fill(body, h(".card", failure(error))));
  }

  function openTree(filter) {
    open("tree", { ...NO_FILTERS, depth: null, toggle: null, ...filter });
    panels.tree.focus();
  }

  function arrowKeys({ key }) {
    const place = names.indexOf(current);
    const next = { ArrowRight: place + 1, ArrowLeft: place - 1, Home: 0, End: -1 }[key];
    if (next === undefined) return;
    open(names.at(next % names.length));
    tabs.at(next % names.length).focus();
  }

  function drawStatus() {
    const { total, lost } = result.status.problems;
    summary.update();
    // The banner counts the problems that lost pages, so the badge does too if there are any.
    fill(badge, total > 0 && number(lost || total)).classList.toggle("bad", lost > 0);
  }

  /** While a scan runs, the panel rests between refreshes, so that redrawing takes little from reading. */
  async function update() {
    drawStatus();
    stale = true;
    if (busy) return;
    for (busy = true; stale; ) {
      stale = false;
      const start = performance.now();
      await load(panels[current].refresh);
      const rested = performance.now() + Math.min(1500, 3 * (performance.now() - start));
      while (result.status.state === "running" && performance.now() < rested) await new Promise((wake) => setTimeout(wake, 20));
    }
    busy = false;
  }

  const element = h(".result", summary.element, h(".tabs", { role: "tablist", "aria-label": "Views", onkeydown: arrowKeys }, tabs), body);
  const show = () => (drawStatus(), draw(route().tab));
  return { element, show, update, leave: () => (left = true) };
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector(".explorer input");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});
