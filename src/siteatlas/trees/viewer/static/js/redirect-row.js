// One row of the redirect table.

import { h, icon, link } from "./dom.js";
import { capital, percent } from "./format.js";

/** @import { Redirect } from "./types.js" */

export const STATUS_LABELS = {
  sure: "Sure",
  review: "To review",
  none: "No target",
  accepted: "Accepted",
  rejected: "Rejected",
};

/**
 * Returns the path of `url` if it has the origin of `referenceUrl`, and otherwise all of `url`.
 * @param {string} url
 * @param {string} referenceUrl
 */
export function shortenUrl(url, referenceUrl) {
  const origin = referenceUrl.match(/^https?:\/\/[^/]+(?=\/)/)?.[0];
  return origin && url.startsWith(`${origin}/`) ? url.slice(origin.length) : url;
}

/**
 * Returns a button that performs the action of the keyboard shortcut `key`.
 * @param {string} key
 * @param {string} label
 * @param {unknown} content
 */
function createActionButton(key, label, content, disabled = false) {
  const attributes = { type: "button", "data-key": key, "aria-label": label, "aria-keyshortcuts": key };
  return h("button.plain", { ...attributes, disabled, title: `${label} (${key})` }, content);
}

/**
 * @param {Redirect} redirect
 * @param {boolean} editable Whether to include the review controls.
 */
export function createRedirectRow(redirect, editable) {
  const { from, to, status, confidence, reason, alternatives, targetListed } = redirect;
  const isDecided = status === "accepted" || status === "rejected";
  const choices = alternatives.slice(0, 9).map((url, index) => {
    const text = shortenUrl(url, from);
    if (!editable) return h("p.muted", "or ", link(url, text));
    return h("p", createActionButton(`${index + 1}`, `Redirect to ${text}`, [h("kbd", index + 1), text]));
  });
  const warning = targetListed === false && h("p.bad", "The “after” side does not list this URL.");
  const share = to && !isDecided && confidence !== null && ` · ${percent(Math.min(confidence, 0.99))}`;
  const actions = editable && [
    createActionButton("a", "Accept", icon("check"), !to || status === "accepted"),
    createActionButton("r", "Reject", icon("close"), status === "rejected"),
    createActionButton("e", "Type a target", "Edit"),
    isDecided && createActionButton("u", "Undo the decision", "Undo"),
  ];
  return h(
    "tr",
    { tabindex: editable ? -1 : null, "data-status": status },
    h("td", link(from, shortenUrl(from, from))),
    h("td.target", to && link(to, shortenUrl(to, from)), warning, choices),
    h("td", h(`span.chip.${status}`, STATUS_LABELS[status], share), reason && h("p.muted", capital(reason))),
    editable && h("td.decide", actions),
  );
}
