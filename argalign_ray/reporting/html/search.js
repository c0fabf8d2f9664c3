// Returns a pattern for each word or quoted phrase. It matches whole words, unless it ends with *.
function parseQuery(query) {
  const terms = [...query.matchAll(/["“”]([^"“”]+)["“”]?|[^\s"“”]+/g)].map((match) => (match[1] ?? match[0]).trim());
  // These scripts have no spaces between words.
  const isWordCharacter = (text = "") => /[\p{L}\p{N}]/u.test(text) && !/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(text);
  return terms.filter(Boolean).map((term) => {
    const start = isWordCharacter([...term][0]) ? "(?<![\\p{L}\\p{N}])" : "";
    const end = isWordCharacter([...term].at(-1)) ? "(?![\\p{L}\\p{N}])" : "";
    return start + term.replace(/(?<=.)\*$/, "").replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+") + end;
  });
}

// Returns a function that tests whether a text has every term of the query.
function compileQuery(query) {
  const patterns = parseQuery(query).map((source) => new RegExp(source, "iu"));
  return (text) => patterns.every((pattern) => pattern.test(text));
}
