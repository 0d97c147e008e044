// The name of a tree row, split so that truncation removes the prefix that it shares with adjacent rows.

import { h } from "./dom.js";
import { buildSearchPatterns } from "./search.js";

/** The maximum number of shared characters that stay visible before the first difference. */
const CONTEXT_LENGTH = 8;

/**
 * Returns the index at which the distinguishing suffix of `name` starts.
 * @param {string} name
 * @param {string[]} adjacentNames
 */
function findSuffixStart(name, adjacentNames) {
  const sharedLengths = adjacentNames.map((other) => {
    let length = 0;
    while (length < name.length && name[length] === other[length]) length++;
    return length;
  });
  const sharedLength = Math.max(name.slice(0, -1).lastIndexOf("/") + 1, ...sharedLengths);
  const context = name.slice(Math.max(0, sharedLength - CONTEXT_LENGTH), sharedLength);
  const start = sharedLength - (context.match(/[/?&=_-]?[^/?&=_-]*$/)?.[0].length ?? 0);
  const firstDifference = Math.max(0, ...sharedLengths);
  // Rows that differ in an earlier path segment need that segment, not their last one.
  const index = adjacentNames.length > 0 && firstDifference < start ? name.lastIndexOf("/", firstDifference) : start;
  return name.slice(0, index).isWellFormed() ? Math.max(0, index) : index - 1;
}

/**
 * Returns the element for a row's name, with the matches of `query` highlighted.
 * @param {string} name
 * @param {{url: string, query: string, adjacentNames: string[]}} context
 */
export function createRowName(name, { url, query, adjacentNames }) {
  const sources = buildSearchPatterns(query).map((pattern) => pattern.source);
  const pattern = sources.length > 0 ? new RegExp(`(${sources.join("|")})`, "giu") : null;
  let index = findSuffixStart(name, adjacentNames);
  for (const match of pattern ? name.matchAll(pattern) : []) {
    if (match.index < index && index < match.index + match[0].length) index = match.index;
  }
  /** @param {string} text */
  const highlight = (text) => (pattern ? text.split(pattern).map((part, i) => (i % 2 ? h("mark", part) : part)) : text);
  const prefix = index > 0 && h("span.prefix", { style: { "--length": index } }, highlight(name.slice(0, index)));
  return h("span.name", { title: url }, prefix, h("span.suffix", highlight(name.slice(index))));
}
