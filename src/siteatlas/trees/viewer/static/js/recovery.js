// The next steps that the app offers when a source cannot be read.

import { h } from "./dom.js";

const SOURCE_FIELDS = ["source", "before", "after"];
const LOOPBACK_WITHOUT_SCHEME = /^(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?(?:[/?#]|$)/i;

/**
 * Returns `source` with `http://` if it is a loopback host without a scheme. The server would assume HTTPS.
 * @param {string} source
 */
export function addLoopbackScheme(source) {
  return LOOPBACK_WITHOUT_SCHEME.test(source) ? `http://${source}` : source;
}

/**
 * Returns the buttons that may resolve `error`.
 * @param {{code?: string, message: string}} error
 * @param {Record<string, string>} state The address's parameters.
 * @param {(changes: Record<string, string>) => void} retry Starts the job with some parameters changed.
 */
export function createRecoveryButtons(error, state, retry) {
  /** @type {(label: string, changes: Record<string, string>) => HTMLElement} */
  const createButton = (label, changes) => h("button", { type: "button", onclick: () => retry(changes) }, label);
  const buttons = [];
  if (error.message.includes("`followLinks`") && !state.followLinks) {
    buttons.push(createButton("Crawl the site", { followLinks: "true" }));
  }
  for (const name of error.code === "FETCH_FAILED" ? SOURCE_FIELDS : []) {
    const source = state[name];
    if (!source || source.includes("://") || state[`${name}Upload`]) continue;
    const url = `${LOOPBACK_WITHOUT_SCHEME.test(source) ? "https" : "http"}://${source}`;
    buttons.push(createButton(`Try ${url}`, { [name]: url }));
  }
  return buttons;
}
