// An audit's findings, by rule.

import { fill, h, icon, link, placeholder } from "./dom.js";
import { capital, number, plural } from "./format.js";
import { linkOptionNames } from "./options.js";
import { markChip } from "./rows.js";

function example({ url, sitemap, line, detail, accepted, linkedFrom, linkedFromCount }) {
  const place = [sitemap !== url && sitemap, line && `line ${line}`].filter(Boolean).join(", ");
  const referrers = linkedFrom?.slice(0, 3).map((page) => h("p.muted", "Linked from ", link(page)));
  return h("li", accepted && [markChip("accepted"), " "], url && link(url), detail && h("p", linkOptionNames(detail)), place && h("p.muted", place), referrers, linkedFromCount > 3 && h("p.muted", `and from ${plural(linkedFromCount - 3, "other page")}`));
}

function findingItem(finding, open, openTree) {
  const { rule, severity, message, count, why, fix, examples, index, accepted, failing } = finding;
  const verdict = [failing && h("span.chip.failed", "Fails the gate"), accepted > 0 && h("span.chip.accepted", accepted < count ? `${number(accepted)} accepted` : "Accepted")];
  return h(
    "details.finding",
    { open },
    h("summary", icon("chevron"), markChip(severity), h("span.title", capital(message), h("code", rule), verdict), h("span.count", number(count))),
    h(
      ".body",
      h(".advice", h("h3", "Why it matters"), h("p", linkOptionNames(why)), h("h3", "How to fix it"), h("p", linkOptionNames(fix)), h("button", { type: "button", onclick: () => openTree({ finding: index }) }, "Show in the tree")),
      h(".examples", h("h3", count > examples.length ? `${number(examples.length)} of ${number(count)}` : "Where"), h("ul", examples.map(example))),
    ),
  );
}

export function findingsPanel(result, openTree) {
  const element = h(".stack");
  let drawn = false; // Findings never change, and a redraw would close the open ones.
  async function refresh() {
    if (result.status.state === "running") return fill(element, h(".card", placeholder("shield", "Auditing…", "Findings appear once everything is read.")));
    if (drawn) return element;
    const { findings, skipped } = await result.get("findings");
    if (drawn) return element;
    drawn = true;
    const clean = result.status.complete
      ? placeholder("check", "No findings", "Every rule that could be judged passes. That does not promise that a search engine will index the pages.")
      : placeholder("alert", "No findings in what was read", "The audit is partial, so the rest of the site may have some.");
    return fill(
      element,
      h(".card", findings.length ? findings.map((finding, place) => findingItem(finding, place === 0, openTree)) : clean),
      skipped.length > 0 &&
        h("details.skipped", h("summary", `${plural(skipped.length, "rule")} could not be judged`), h("ul", skipped.map(({ rule, reason }) => h("li", h("code", rule), " ", linkOptionNames(reason))))),
    );
  }
  return { element, refresh };
}
