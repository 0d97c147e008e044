// The offline file's entry point.

import { failure, fill, h } from "./dom.js";
import { resultView } from "./result.js";
import { SavedResult } from "./saved.js";
import { shell } from "./shell.js";

async function embeddedData() {
  const { textContent, dataset } = document.getElementById("data");
  if (!dataset.gzip) return JSON.parse(textContent);
  const packed = atob(textContent);
  const bytes = new Uint8Array(packed.length).map((_, place) => packed.charCodeAt(place));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const main = shell(null, h("span.tagline", "Offline report"));
fill(main, h(".skeleton", h("span"), h("span"), h("span")));
embeddedData().then(
  (data) => {
    const view = resultView(new SavedResult(data));
    fill(main, view.element);
    view.show();
    addEventListener("hashchange", view.show);
  },
  (error) => fill(main, failure(error, "This file is damaged")),
);
