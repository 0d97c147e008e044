// The site's sections as a treemap that can be clicked into.

import { failure, fill, h, icon, placeholder } from "./dom.js";
import { number, percent, plural, siteName } from "./format.js";
import { navigate, route } from "./route.js";

const HUES = 8;

/** Bruls, Huizing and van Wijk's squarified layout. Gives [x, y, width, height] for each count, largest first. */
function squarify(counts, width, height) {
  const scale = (width * height) / counts.reduce((sum, count) => sum + count, 0);
  const [areas, boxes] = [counts.map((count) => count * scale), []];
  const sum = (strip) => strip.reduce((total, area) => total + area, 0);
  for (let [x, y] = [0, 0]; areas.length; ) {
    const [upright, side] = [width - x >= height - y, Math.min(width - x, height - y)];
    const worst = (strip) => Math.max(...strip.map((area) => (area * side ** 2) / sum(strip) ** 2).map((ratio) => Math.max(ratio, 1 / ratio)));
    const strip = [areas.shift()];
    while (areas.length && worst([...strip, areas[0]]) <= worst(strip)) strip.push(areas.shift());
    const thickness = sum(strip) / side;
    let along = 0;
    for (const length of strip.map((area) => area / thickness)) {
      boxes.push(upright ? [x, y + along, thickness, length] : [x + along, y, length, thickness]);
      along += length;
    }
    if (upright) x += thickness;
    else y += thickness;
  }
  return boxes;
}

function boxStyle(box, width, height) {
  const [left, top, across, down] = box.map((length, axis) => `${(100 * length) / (axis % 2 ? height : width)}%`);
  return { left, top, width: across, height: down };
}

/** A glimpse of a section's own subfolders, where there is room. What they leave is its own pages. */
function partsOf({ parts = [], count }, width, height) {
  if (!parts.length || width < 110 || height < 60) return null;
  const counts = parts.map((part) => part.count);
  const left = counts.reduce((rest, one) => rest - one, count);
  const boxes = squarify(left > 0 ? [...counts, left] : counts, width, height);
  const part = ({ name, count }, box) =>
    h("span.part", { style: boxStyle(box, width, height) }, box[2] > 40 && box[3] > 30 && h("span", siteName(name)), box[2] > 40 && box[3] > 50 && h("small", number(count)));
  return h("span.parts", parts.map((one, place) => part(one, boxes[place])));
}

export function treemap(result, openTree) {
  const [crumbs, area, action] = [h("nav.crumbs", { "aria-label": "Section" }), h(".treemap"), h("span")];
  const list = (folder, part) => openTree({ by: "path", folder: folder?.url, part });
  let data;

  async function refresh() {
    try {
      data = await result.get("sections", { url: route().section });
      draw();
    } catch (error) {
      fill(area, failure(error));
    }
  }

  async function enter(url) {
    navigate({ section: url });
    await refresh();
    crumbs.lastChild?.focus();
  }

  function tile(item, box, whole, place) {
    // At phone width, panels.css stacks the tiles as bars, so that each has room for its label.
    const stacked = matchMedia("(max-width: 720px)").matches;
    const style = stacked ? { "--share": `${(100 * item.count) / whole}%` } : boxStyle(box, area.clientWidth, area.clientHeight);
    const label = `${item.name}: ${plural(item.count, "URL")}, ${percent(item.count / whole)}`;
    const onclick = () => (item.url && item.own < item.count ? enter(item.url) : list(item.url ? item : data.trail.at(-1), item.part));
    return h(
      "button.tile",
      { type: "button", title: label, "aria-label": label, "data-hue": item.url ? place % HUES : null, onclick, style },
      (stacked || (box[2] > 52 && box[3] > 34)) && h("strong", siteName(item.name)),
      (stacked || (box[2] > 52 && box[3] > 58)) && h("span.amount", number(item.count), (stacked || box[2] > 110) && ` · ${percent(item.count / whole)}`),
      !stacked && partsOf(item, box[2] - 14, box[3] - 60),
    );
  }

  function draw() {
    if (!data || !area.clientWidth) return;
    const { trail, sections, rest } = data;
    const here = trail.at(-1);
    const items = [...sections, { name: "Pages in this folder", count: here?.own, part: "own" }, { name: "Smaller sections", count: rest.count, part: "rest" }]
      .filter((item) => item.count > 0)
      .sort((a, b) => b.count - a.count);
    const whole = items.reduce((sum, item) => sum + item.count, 0);
    const crumb = (name, url) => h("button.plain", { type: "button", "aria-current": url === here?.url ? "location" : null, onclick: () => enter(url) }, name);
    const top = (!here || trail[0].count < result.status.count) && [crumb("All sites")];
    fill(crumbs, [...(top || []), ...trail.map((folder) => crumb(siteName(folder.name), folder.url))].map((one, place) => [place > 0 && icon("chevron"), one]));
    fill(action, here && h("button", { type: "button", onclick: () => list(here) }, "Show in the tree"));
    const boxes = squarify(items.map((item) => item.count), area.clientWidth, area.clientHeight);
    fill(area, whole ? items.map((item, place) => tile(item, boxes[place], whole, place)) : placeholder("chart", "No pages to draw"));
  }

  new ResizeObserver(draw).observe(area);
  return { element: h("section.card.chart", h("header", h("h2", "Sections"), action, crumbs), area), refresh };
}
