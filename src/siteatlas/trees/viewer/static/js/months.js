// Pages by the month of their last change.

import { failure, fill, h, placeholder } from "./dom.js";
import { period, plural, shortNumber } from "./format.js";

const MOST_BARS = 120;

/** A bar for every month up to the newest that has pages, gaps included. What does not fit is counted apart. */
function barsOf(months) {
  const counts = new Map(months.map(({ month, count }) => [Number(month.slice(0, -3)) * 12 + Number(month.slice(-2)) - 1, count]));
  const horizon = (new Date().getUTCFullYear() + 2) * 12; // One date in the year 9999 must not push the rest out.
  const last = [...counts.keys()].findLast((month) => month < horizon) ?? Math.max(...counts.keys());
  const first = Math.min(last - 11, [...counts.keys()].find((month) => month > last - MOST_BARS));
  const bars = Array.from({ length: last - first + 1 }, (_, step) => first + step).map((month) => ({
    month: `${String(Math.floor(month / 12)).padStart(4, "0")}-${String((month % 12) + 1).padStart(2, "0")}`,
    count: counts.get(month) ?? 0,
  }));
  const outside = (test) => [...counts].reduce((sum, [month, count]) => sum + (test(month) ? count : 0), 0);
  return { bars, earlier: outside((month) => month < first), later: outside((month) => month > last) };
}

export function monthChart(result, openTree) {
  const [body, remark] = [h(".months"), h("p.muted")];

  function draw({ months, undated }) {
    if (!months.length) {
      fill(remark);
      return fill(body, placeholder("chart", "No dates", "No page has a readable lastmod."));
    }
    const { bars, earlier, later } = barsOf(months);
    const tallest = Math.max(...bars.map((bar) => bar.count));
    const scrolls = matchMedia("(max-width: 720px)").matches; // panels.css then gives each bar a minimum width.
    const yearStep = scrolls ? 1 : Math.ceil(bars.length / 12 / Math.max(1, body.clientWidth / 70));
    const bar = ({ month, count }) => {
      const label = `${period(month)}: ${plural(count, "URL")}`;
      const isYear = month.endsWith("-01") && month.slice(0, 4) % yearStep === 0;
      const tick = isYear ? month.slice(0, 4) : (scrolls || bars.length * 44 < body.clientWidth) && period(month).slice(0, 3);
      const settings = { type: "button", title: label, "aria-label": label, disabled: !count, onclick: () => openTree({ month }) };
      return h("button.bar", settings, h("span.fill", { style: { height: `${(100 * count) / tallest}%` } }), tick && h("span.tick", scrolls ? [period(month).slice(0, 3), h("small", month.slice(0, 4))] : tick));
    };
    const apart = [[undated, "with no date"], [earlier, `before ${period(bars[0].month)}`], [later, "far in the future"]];
    const unshown = apart.filter(([count]) => count).map(([count, why]) => `${plural(count, "URL")} ${why}`);
    fill(remark, "Select a month to list its pages.", unshown.length > 0 && ` Not drawn: ${unshown.join(", ")}.`);
    const viewport = h(".bars-viewport", h(".bars", bars.map(bar)));
    fill(body, h(".axis", h("span", shortNumber(tallest)), h("span", "0")), viewport);
    viewport.scrollLeft = viewport.scrollWidth;
    return body;
  }

  const refresh = () => result.get("months").then(draw, (error) => fill(body, failure(error)));
  return { element: h("section.card.chart", h("header", h("h2", "Pages by last-modified month (UTC)"), remark), body), refresh };
}
