// The bar at the top of every page, with the choice of theme.

import { h, icon, iconButton } from "./dom.js";
import { preserveFocus } from "./focus.js";

function storedTheme(choice) {
  try {
    if (choice) localStorage.setItem("siteatlas-theme", choice);
    return localStorage.getItem("siteatlas-theme");
  } catch {
    return choice; // Storage can be off, as it often is for a local file.
  }
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = storedTheme(dark ? "light" : "dark");
}

/** Draw the page's frame, and give the element for its content. */
export function shell(home, ...navigation) {
  if (storedTheme()) document.documentElement.dataset.theme = storedTheme();
  const brand = h(home ? "a.brand" : "span.brand", { href: home }, h("span.logo", icon("logo")), h("span.word", "siteatlas"));
  const main = h("main");
  document.body.prepend(h("header.top", h(".inner", brand, navigation, iconButton("theme", "Switch between light and dark", switchTheme))), main);
  preserveFocus();
  return main;
}
