// Numbers, dates and URLs as people read them.

const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const MONTH = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** Control and bidirectional characters become percent escapes, so that one URL cannot pass for another. */
export function printable(text) {
  return text.replace(UNPRINTABLE, encodeURIComponent);
}

export function number(value) {
  return WHOLE.format(value);
}

export function shortNumber(value) {
  return SHORT.format(value);
}

export function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(share) {
  return share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`;
}

/** "2026-03" or "2026". */
export function period(text) {
  const date = new Date(`${text}-01`);
  return text.length === 7 && !isNaN(date) ? MONTH.format(date) : text;
}

export function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

export function siteName(url) {
  return url.replace(/^https:\/\//, "").replace(/^([^/]+|http:\/\/[^/]+)\/$/, "$1");
}

/** A URL without the part that it shares with the one above it in the tree. */
export function relative(url, above) {
  if (!above) return url;
  const folder = above.split("?")[0].replace(/[^/]*$/, "");
  const origin = above.match(/^https?:\/\/[^/]+/)?.[0];
  if (folder && folder !== `${origin}/` && url.startsWith(folder) && url !== folder) return url.slice(folder.length);
  return origin && url.startsWith(`${origin}/`) ? url.slice(origin.length) : url;
}
