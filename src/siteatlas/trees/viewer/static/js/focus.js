// Restores keyboard focus when a redraw removes the focused element. Browsers move it to <body> otherwise.

const FOCUSABLE = "a[href], button:enabled, input:not([hidden]), select, textarea, summary, [tabindex]";

/**
 * The most recently focused element, and its ancestors at that time, nearest first.
 * @type {{element: HTMLElement, ancestors: HTMLElement[]} | null}
 */
let lastFocus = null;

/**
 * Returns a key that is equal for an element and for its replacement. Digits are dropped, because counts change.
 * @param {HTMLElement} element
 */
function getElementKey(element) {
  const label = element.getAttribute("aria-label") ?? element.textContent.slice(0, 200);
  return `${element.tagName} ${label.replace(/[\d,]/g, "")}`;
}

/** Focuses the removed element's replacement, or else the first focusable element of its nearest remaining ancestor. */
function restoreFocus() {
  if (!lastFocus || document.activeElement !== document.body) return;
  const { element, ancestors } = lastFocus;
  if (element.isConnected && element.checkVisibility()) return element.focus({ preventScroll: true });
  for (const ancestor of ancestors.filter((candidate) => candidate.isConnected)) {
    const candidates = /** @type {HTMLElement[]} */ ([...ancestor.querySelectorAll(FOCUSABLE)]);
    const visible = candidates.filter((candidate) => candidate.checkVisibility());
    const target = visible.find((candidate) => getElementKey(candidate) === getElementKey(element)) ?? visible[0];
    if (target) return target.focus({ preventScroll: true });
  }
}

/** Starts tracking focus. Call it once for each page. */
export function preserveFocus() {
  document.addEventListener("focusin", (event) => {
    const [element, ...ancestors] = event.composedPath().filter((node) => node instanceof HTMLElement);
    lastFocus = element ? { element, ancestors } : null;
  });
  // A click on the background blurs deliberately. A click on a control is followed by another focusin.
  document.addEventListener("pointerdown", (event) => {
    if (!(event.target instanceof Node && lastFocus?.element.contains(event.target))) lastFocus = null;
  });
  new MutationObserver(restoreFocus).observe(document.body, { childList: true, subtree: true });
}
