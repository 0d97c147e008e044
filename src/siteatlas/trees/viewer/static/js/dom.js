// The only place that makes elements. Strings always become text nodes, so a site's text is never markup.

import { printable } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const ICONS = {
  alert: "M12 9v4m0 4h.01M10.3 3.9 1.8 18a2 2 0 0 0 1.7 3h17a2 2 0 0 0 1.7-3L13.7 3.9a2 2 0 0 0-3.4 0",
  arrow: "M5 12h14m-6-6 6 6-6 6",
  chart: "M3 3h11v18H3zM14 3h7v10h-7zM14 13h7v8h-7z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9 6 6 6-6 6",
  close: "M6 6l12 12M18 6 6 18",
  collapse: "m7 20 5-5 5 5M7 4l5 5 5-5",
  compare: "M7 4v13m-4-4 4 4 4-4M17 20V7m-4 4 4-4 4 4",
  download: "M12 4v11m-5-5 5 5 5-5M4 20h16",
  expand: "m7 15 5 5 5-5M7 9l5-5 5 5",
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  key: "M11 13l9-9m-3 3 3 3M12 16.5a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0",
  link: "M10 14a4 4 0 0 0 5.7 0l3.5-3.5a4 4 0 0 0-5.7-5.7L12 6.3M14 10a4 4 0 0 0-5.7 0l-3.5 3.5a4 4 0 0 0 5.7 5.7l1.5-1.5",
  logo: "M9 3h6v5H9zM2.5 16h6v5h-6zM15.5 16h6v5h-6zM12 8v4M5.5 16v-4h13v4",
  page: "M7 3h7l4 4v13a1 1 0 0 1-1 1H7a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1M14 3v4h4",
  search: "m20 20-4.5-4.5M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0",
  shield: "M12 3 4 6v6c0 4.5 3.4 7.8 8 9 4.6-1.2 8-4.5 8-9V6zM9 12l2 2 4-4",
  theme: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 3v18M12 9l5-4.5M12 14.5 20 8M12 20l9-7.5",
  upload: "M12 16V5m-5 5 5-5 5 5M4 20h16",
};

/** `h("a.button", {href, onclick}, "text")`. Children and attributes that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (name.startsWith("aria-") ? value != null : value != null && value !== false) {
      element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
    }
  }
  return fill(element, children);
}

/** Replace an element's children. */
export function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : printable(String(child)))));
  return element;
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

/** A link if the URL is http(s), and otherwise just its text. */
export function link(url, text = url) {
  if (!/^https?:\/\//i.test(url ?? "")) return h("span.url", text);
  return h("a.url", { href: url, target: "_blank", rel: "noopener noreferrer" }, text);
}

export function iconButton(name, label, onclick) {
  return h("button.square", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
}

/** What stands in for content that is absent, or that failed. */
export function placeholder(iconName, title, ...rest) {
  return h(".placeholder", h(".emblem", icon(iconName)), h("h2", title), rest.map((part) => (typeof part === "string" ? h("p", part) : part)));
}

export function failure(error, title = "That did not work") {
  const element = placeholder("alert", title, error.message, error.code && h("code", error.code));
  element.classList.add("failed");
  element.setAttribute("role", "alert");
  return element;
}

export function banner(tone, ...content) {
  return h(`.banner.${tone}`, icon(tone === "plain" ? "page" : "alert"), h("p", content));
}
