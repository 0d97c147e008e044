// An error message that is displayed over the page, so that the current view stays usable.

import { h, icon, iconButton } from "./dom.js";

/** Removes the notice, if there is one. */
export function clearNotice() {
  document.querySelector(".notice")?.remove();
}

/**
 * Displays `message` until it is dismissed or replaced.
 * @param {string} message
 */
export function showNotice(message) {
  clearNotice();
  const dismissButton = iconButton("close", "Dismiss the message", clearNotice);
  document.body.append(h(".notice.card", { role: "alert" }, icon("alert"), h("p", message), dismissButton));
}
