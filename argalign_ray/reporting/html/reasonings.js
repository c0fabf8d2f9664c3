"use strict";
const [searchInput, countLabel, moreButton] = ["search", "count", "more"].map((id) => document.getElementById(id));
const cards = [...document.querySelectorAll("article")].map((card) => [card, card.textContent]);
let visibleLimit = 0;

function showCards(limit) {
  const matchesQuery = compileQuery(searchInput.value);
  let matchCount = 0;
  visibleLimit = limit;
  for (const [card, text] of cards) {
    const matches = matchesQuery(text);
    matchCount += matches;
    card.hidden = !matches || matchCount > visibleLimit;
  }
  countLabel.textContent = `Showing ${Math.min(matchCount, visibleLimit)} of ${matchCount} that match.`;
  moreButton.hidden = matchCount <= visibleLimit;
}

searchInput.addEventListener("input", () => showCards(5));
moreButton.addEventListener("click", () => showCards(visibleLimit + 5));
showCards(5);
