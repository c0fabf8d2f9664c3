// Text is inserted only as text nodes, never as HTML.
const $ = (id) => document.getElementById(id);
const PAGE_SIZE = 50;
const records = JSON.parse($("data").textContent);
const searchTexts = records.map((record) =>
  [record.title, record.citation, record.doi?.[0], ...record.premise,
    ...record.claims.flatMap((claim) => [claim.text, ...claim.passages.map(([, , text]) => text)])].join("\n"));
let matches = [];
let highlightPattern = null;

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function highlightMatches(text) {
  const parts = highlightPattern ? text.split(highlightPattern) : [text];
  return parts.map((part, index) => (index % 2 ? createElement("mark", "", part) : part));
}

function matchesFilters(claim) {
  const [verdict, flag] = [$("verdict").value, $("flag").value];
  return (!verdict || claim.category === verdict) && (!flag || claim.flags.some(([name]) => flag === "*" || flag === name));
}

function renderPassage([position, before, text, after]) {
  return createElement("p", "passage", createElement("b", "", position), before && `${before} `,
    createElement("span", "evidence", highlightMatches(text)), after && ` ${after}`);
}

function renderRecord(record) {
  const sentences = record.premise.map((text) => createElement("span", "", highlightMatches(text)));
  const note = createElement("p", "caption");
  const passages = createElement("div");
  const buttons = record.claims.map((claim) => createElement("button", `claim ${claim.category}`,
    createElement("b", "", claim.label), highlightMatches(claim.text), claim.flags.map(([, reason]) => createElement("span", "flag", reason))));

  function selectClaim(selectedIndex) {
    const { evidence } = record.claims[selectedIndex];
    buttons.forEach((button, index) => { button.ariaPressed = String(index === selectedIndex); });
    sentences.forEach((sentence, index) => sentence.classList.toggle("evidence", evidence.includes(index)));
    passages.replaceChildren(...record.claims[selectedIndex].passages.map(renderPassage));
    const source = record.fullText ? "full text" : "abstract";
    note.textContent = evidence.length ? `Checked against the ${source}. The selected claim's evidence is underlined.`
      : `No sentence of the ${source} is evidence for the selected claim.`;
    return record.fullText ? passages : sentences[evidence[0]];
  }

  buttons.forEach((button, index) => button.addEventListener("click", () => selectClaim(index)?.scrollIntoView({ block: "nearest" })));
  const isFault = (claim) => claim.flags.length || ["contradicted", "insufficient"].includes(claim.category);
  const faultIndex = record.claims.findIndex((claim) => matchesFilters(claim) && isFault(claim));
  selectClaim(faultIndex < 0 ? record.claims.findIndex(matchesFilters) : faultIndex);
  const text = sentences.flatMap((sentence, index) => {
    const heading = record.sections[index];
    return [heading && heading !== record.sections[index - 1] && createElement("b", "", heading), sentence, " "];
  });
  const link = record.doi && Object.assign(createElement("a", "", highlightMatches(record.doi[0])), { href: record.doi[1], rel: "noreferrer" });
  return createElement("article", "",
    createElement("header", "", createElement("h3", "", highlightMatches(record.title)),
      createElement("p", "caption", highlightMatches(record.citation), link && record.citation && " · ", link),
      createElement("p", `outcome ${record.overstated ? "overstated" : ""}`, record.outcome)),
    createElement("div", "", createElement("p", "caption", record.stated ? "Stated claims" : "The conclusion"), buttons),
    createElement("div", "abstract", note, passages,
      record.fullText ? text.length > 0 && createElement("details", "", createElement("summary", "", "The abstract"), text) : text));
}

function showMore() {
  const start = $("records").childElementCount;
  $("records").append(...matches.slice(start, start + PAGE_SIZE).map(renderRecord));
  $("more").hidden = $("records").childElementCount === matches.length;
}

function applyFilters() {
  const terms = parseQuery($("search").value);
  const patterns = terms.map((term) => new RegExp(term, "iu"));
  const outcome = $("outcome").value;
  highlightPattern = terms.length ? new RegExp(`(${terms.toSorted((a, b) => b.length - a.length).join("|")})`, "iu") : null;
  matches = records.filter((record, index) => (!outcome || String(record.overstated) === outcome)
    && record.claims.some(matchesFilters) && patterns.every((pattern) => pattern.test(searchTexts[index])));
  $("match-count").textContent = `${matches.length.toLocaleString("en")} of ${records.length.toLocaleString("en")} abstracts`;
  $("records").replaceChildren();
  showMore();
}

for (const id of ["search", "outcome", "verdict", "flag"]) $(id).addEventListener("input", applyFilters);
for (const button of $("counts").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    for (const id of ["search", "outcome", "verdict", "flag"]) $(id).value = id === button.dataset.filter ? button.value : "";
    applyFilters();
    $("abstracts-section").scrollIntoView();
  });
}
$("more").addEventListener("click", showMore);
applyFilters();
