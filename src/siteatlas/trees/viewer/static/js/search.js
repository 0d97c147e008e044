// URL search patterns. They match what `build_search_pattern` in outline.py matches.

/** @param {string} text */
function escapePattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/**
 * Returns a pattern for `character` in either letter case and normalization form, plain or percent-encoded.
 * @param {string} character
 */
function buildCharacterPattern(character) {
  if (/[\w/:?=&%#.~-]/.test(character)) return escapePattern(character);
  const cases = [character, character.toLowerCase(), character.toUpperCase()];
  const forms = cases.flatMap((text) => [text, text.normalize("NFD")]);
  /** @param {string} text */
  const encode = (text) => encodeURIComponent(text).replace(/[!'()*]/g, (c) => `%${c.charCodeAt(0).toString(16)}`);
  return `(?:${[...new Set([...forms, ...forms.map(encode)])].map(escapePattern).join("|")})`;
}

/**
 * Returns `word` with its percent-encoded non-ASCII characters decoded, where they are valid UTF-8.
 * @param {string} word
 */
function decodeWord(word) {
  return word.replace(/(?:%[89a-f][\da-f])+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}

/**
 * Returns one pattern for each word of `query`.
 * @param {string} query
 */
export function buildSearchPatterns(query) {
  const words = query.toWellFormed().split(/\s+/).filter(Boolean);
  return words.map((word) => new RegExp([...decodeWord(word).normalize()].map(buildCharacterPattern).join(""), "iu"));
}
