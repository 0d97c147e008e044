// A button that offers a result in several formats.

import { fill, h, icon } from "./dom.js";

export const FORMATS = { csv: "CSV", xlsx: "Excel", json: "JSON", html: "Offline page (HTML)" };

export function downloadMenu(title, formats, download) {
  const [label, trouble] = [h("span", title), h("p.bad", { role: "alert" })];
  const choose = async (format) => {
    menu.open = false;
    menu.firstChild.focus();
    fill(trouble);
    fill(label, "Preparing…");
    await download(format).catch((error) => (fill(trouble, error.message), (menu.open = true)));
    fill(label, title);
  };
  const choices = Object.entries(formats).map(([format, name]) => h("button.plain", { type: "button", onclick: () => choose(format) }, name));
  const menu = h(
    "details.menu",
    {
      onkeydown: (event) => event.key === "Escape" && ((menu.open = false), menu.firstChild.focus()),
      onfocusout: (event) => event.relatedTarget && !menu.contains(event.relatedTarget) && (menu.open = false),
    },
    h("summary.button", icon("download"), label),
    h(".card", choices, trouble),
  );
  return menu;
}
