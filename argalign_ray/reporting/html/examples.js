"use strict";
const { colours, examples } = JSON.parse(document.getElementById("data").textContent);
const [search, generator, aligner, order, count, list, more] =
  ["search", "generator", "aligner", "order", "count", "examples", "more"].map((id) => document.getElementById(id));
const PAGE_SIZE = 5;
let matches = [];

// Strings become text nodes, so an abstract is never read as markup.
function createElement(tag, children, className = "", colour = "") {
  const node = document.createElement(tag);
  node.append(...children);
  node.className = className;
  if (colour) node.style.setProperty("--colour", colour);
  return node;
}

const getPredictions = (example) => example.predictions[generator.value] ?? {};
const getScore = (example) => getPredictions(example)[aligner.value]?.[1];

function getSelections(example) {
  const oracleSelection = example.oracle[generator.value];
  return oracleSelection ? { ...example.selected, oracle: oracleSelection } : example.selected;
}

function renderSentences(example) {
  const selections = getSelections(example);
  const names = Object.keys(selections).filter((name) => name !== "full");
  const head = createElement("tr", [...names.map((name) => createElement("th", [createElement("span", [name])])), createElement("td", [])]);
  const rows = example.premise.map((text, index) => {
    const dots = names.map((name) => {
      const cell = createElement("td", [selections[name].includes(index) ? "●" : ""]);
      cell.style.color = colours[name];
      return cell;
    });
    const isSelected = selections[aligner.value]?.includes(index);
    return createElement("tr", [...dots, createElement("td", [text], isSelected ? "highlighted" : "", colours[aligner.value])]);
  });
  return createElement("table", [createElement("thead", [head]), createElement("tbody", rows)]);
}

function renderCard(example) {
  const generated = Object.entries(getPredictions(example)).map(([name, [text, ...rouge]]) =>
    createElement(
      "p",
      [createElement("b", [`${name}: ${rouge.map((score) => score.toFixed(1)).join(" / ")}`]), text ?? "Its sentences as they are."],
      name === aligner.value ? "highlighted" : "",
      colours[name],
    ),
  );
  const reference = createElement("p", [createElement("b", [example.label]), example.conclusion], "reference");
  const title = example.title ? `${example.id}: ${example.title}` : example.id;
  return createElement("article", [createElement("h3", [title]), renderSentences(example), createElement("div", [reference, ...generated])]);
}

function showMore() {
  const visibleCount = list.children.length;
  list.append(...matches.slice(visibleCount, visibleCount + PAGE_SIZE).map(renderCard));
  count.textContent = `Showing ${list.children.length} of ${matches.length.toLocaleString("en")} that match.`;
  more.hidden = list.children.length === matches.length;
}

function updateMatches() {
  const matchesQuery = compileQuery(search.value);
  const sign = Number(order.value);
  matches = examples.filter((example) => matchesQuery(example.text));
  if (aligner.value === "oracle") matches = matches.filter((example) => example.oracle[generator.value]);
  const getSortKey = (example) => (getScore(example) === undefined ? 1000 : sign * getScore(example));
  if (sign) matches.sort((left, right) => getSortKey(left) - getSortKey(right));
  list.replaceChildren();
  showMore();
}

const generators = new Set();
const aligners = new Set();
for (const example of examples) {
  const predictions = Object.values(example.predictions).flatMap((row) => Object.values(row).map(([text]) => text));
  example.text = [example.id, example.title, ...example.premise, example.conclusion, ...predictions].join(" | ");
  Object.keys(example.predictions).forEach((name) => generators.add(name));
  Object.keys(example.selected).forEach((name) => aligners.add(name));
}
if (examples.some((example) => Object.keys(example.oracle).length)) aligners.add("oracle");
generator.append(...[...generators].map((name) => new Option(name, name)));
aligner.append(...[...aligners].map((name) => new Option(name, name)));
generator.parentElement.hidden = order.parentElement.hidden = !generators.size;
for (const control of [search, generator, aligner, order]) control.addEventListener("input", updateMatches);
more.addEventListener("click", showMore);
updateMatches();
