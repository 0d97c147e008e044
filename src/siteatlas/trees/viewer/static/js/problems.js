// Which sitemap failed, under which parent, and why.

import { fill, h, link, placeholder } from "./dom.js";
import { capital } from "./format.js";
import { linkOptionNames } from "./options.js";
import { paged, partFrom } from "./paging.js";

function problemItem(problem) {
  return h(
    "li.problem",
    h(`span.chip.${problem.lost ? "error" : "warning"}`, problem.lost ? "Pages missing" : "Nothing lost"),
    h(
      "div",
      h("h3", problem.side && [h("span.chip", capital(problem.side)), " "], link(problem.document ?? "The source")),
      h("p", linkOptionNames(capital(problem.reason))),
      problem.parent && h("p.muted", "Listed in ", link(problem.parent)),
    ),
    h("code", problem.code),
  );
}

export function problemList(result, first) {
  const list = h("ul.list");
  return [list, paged(list, first, (part) => result.get("problems", part), problemItem)];
}

export function problemsPanel(result) {
  const element = h(".card");
  async function refresh() {
    const first = await result.get("problems", partFrom(0));
    const running = result.status.state === "running";
    const { complete } = result.status;
    const none = complete ? placeholder("check", "No problems", "Everything was read in full.") : placeholder("alert", running ? "No problems so far" : "No problems in what was read");
    fill(element, first.total ? problemList(result, first) : none);
  }
  return { element, refresh };
}
