// Takes the place of Sphinx's script. `steadylift.book.search` writes the passages.
// The search page loads it twice, so it declares only functions.

// So that 28180 and 28,180.0 find 28,180, and -761 finds −761.
function plain(text) {
  const signs = text.toLowerCase().replaceAll("−", "-").replaceAll("’", "'");
  const numbers = signs.replace(/(?<=\d),(?=\d{3})/g, "").replace(/(?<=\d{3})\.0+(?!\d)/g, "");
  return numbers.replace(/\s+/g, " ");
}

// A word matches at its start. A number must match whole, though a long one may have more decimals.
function pattern(term) {
  const escaped = term.replace(/[^\p{L}\p{N} ]/gu, (mark) => `[${mark.replace(/[\]\\^]/, "\\$&")}]`);
  const number = !/\d$/.test(term) ? "" : /\.|\d{3}/.test(term) ? "(?![1-9]|(?<!\\.\\d*)0)" : "(?!\\.?\\d)";
  return new RegExp(`(?<![\\p{L}\\p{N}]|\\d\\.)${escaped}${number}`, "u");
}

function excerpt(text, first) {
  const words = text.trim().split(/\s+/);
  const before = plain(text.trim()).slice(0, plain(text.trim()).search(first)).split(" ").length;
  const start = Math.max(0, before - 15), end = start + 45;
  return [start ? "…" : "", ...words.slice(start, end), end < words.length ? "…" : ""].join(" ");
}

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function search(passages) {
  const typed = new URLSearchParams(location.search).get("q") ?? "";
  const query = plain(typed).replaceAll('"', "").trim();
  if (!query) return;
  document.querySelectorAll("input[name=q]").forEach((input) => (input.value = typed));
  // "Table 3" is one term, and not any table beside any 3.
  const terms = query.match(/(?:table|figure|model|paper|equation|algorithm|chapter) \d+|panel \w|[^\s,]+/g) ?? [];
  const patterns = terms.map(pattern), phrase = pattern(query), best = new Map();
  for (const passage of passages) {
    const text = plain(passage.text), all = `${plain(passage.within)} ${text}`;
    const first = patterns.find((term) => term.test(text));
    if (!first || !patterns.every((term) => term.test(all))) continue;
    const itsCaption = passage.heading && /^paper \d, (table|figure)/.test(text) && text.search(first) < 25;
    const rank = 4 * itsCaption + 2 * phrase.test(text) + passage.heading;
    const link = `${passage.page}.html#${passage.anchor}`;
    if (rank > (best.get(link)?.rank ?? -1)) best.set(link, { ...passage, link, rank, first });
  }
  const found = [...best.values()].sort((one, other) => other.rank - one.rank);
  const list = element("ul", "");
  list.className = "search";
  for (const result of found) {
    const item = element("li", ""), link = element("a", [result.title, result.within].filter(Boolean).join(": "));
    link.href = result.link;
    item.append(link, element("p", excerpt(result.text, result.first)));
    list.append(item);
  }
  const summary = found.length ? `Places found: ${found.length}.` : "Nothing in the book matches.";
  document.getElementById("search-results").append(element("p", summary), list);
}

function searchPassages(passages) {
  document.addEventListener("DOMContentLoaded", () => search(passages));
}
