// Renders API responses as DOM elements. Text is inserted only as text nodes, never as HTML.

export function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const TRUNCATION_MESSAGES = {
  source: "The input was cut to fit the model.",
  characters: "The input has a character that the model cannot read.",
  prediction: "It stopped at the length limit.",
};
export const renderNote = (text) => createElement("p", "note", text);
const renderTruncationNotes = (cut) => cut.map((part) => renderNote(TRUNCATION_MESSAGES[part]));

function renderSentences(result, name, lowerIsBetter) {
  const scores = result.scores[name];
  return createElement("ol", "sentences", ...result.premise.map((text, index) => {
    // Shade by rank, because the aligners' score scales are not comparable.
    const lowerRanked = scores.filter((other) => lowerIsBetter ? other > scores[index] : other < scores[index]);
    const isSelected = result.selected[name].includes(index);
    const mark = createElement("span", "mark", isSelected && "✓");
    if (isSelected) Object.assign(mark, { role: "img", ariaLabel: "selected" });
    const score = createElement("small", "", String(Number(scores[index].toPrecision(3))));
    const item = createElement("li", isSelected && "selected", mark, createElement("span", "text", text), score);
    item.style.setProperty("--shade", lowerRanked.length / Math.max(1, scores.length - 1));
    return item;
  }));
}

function renderConclusions(result, name, isTyped) {
  const title = result.inferred
    ? `Inferred conclusion, ${Math.round(100 * result.confidence)}% confidence`
    : isTyped ? "Your conclusion" : "The abstract's conclusion";
  const reference = createElement("div", "reference", createElement("h4", "", title), result.conclusion.join(" "));
  const prediction = result.predictions?.[name];
  if (!prediction) return createElement("div", "conclusions", reference);
  const rouge = ["1", "2", "L"].map((variant) => `ROUGE‑${variant}\u00a0${prediction[`rouge${variant}`].toFixed(1)}`).join(", ");
  const generated = createElement("div", "generated", createElement("h4", "", "Generated"),
    createElement("span", "text", prediction.prediction), renderNote(rouge), ...renderTruncationNotes(prediction.cut));
  return createElement("div", "conclusions", generated, reference);
}

export function renderAlignment(result, { lower_is_better: lowerIsBetter, descriptions }, isTyped) {
  const cards = Object.keys(result.scores).map((name) => createElement("article", "",
    createElement("div", "", createElement("h3", "", name), descriptions[name] && renderNote(descriptions[name])),
    renderSentences(result, name, lowerIsBetter.includes(name)), renderConclusions(result, name, isTyped)));
  return [
    renderNote("Darker sentences rank higher, and ✓ marks the selected ones."),
    result.trained_on && renderNote("The generator was trained on this abstract, which inflates its scores."),
    result.omitted.length && renderNote(`Left out: ${result.omitted.join(", ")}.`),
    createElement("div", "cards", ...cards),
  ];
}

export function renderChains(result) {
  const renderBox = (className, title, text) => createElement("li", `box ${className}`, createElement("h4", "", title), text);
  const renderArrow = (relation) => createElement("li", `arrow ${relation}`, relation);
  return result.explanations.flatMap(({ text, reasoning, cut, source }) => [
    reasoning ? createElement("ol", "chain", renderBox("action", "Action", reasoning.action), renderArrow(reasoning.first),
      renderBox("knowledge", "Implicit knowledge", reasoning.knowledge), renderArrow(reasoning.second), renderBox("outcome", "Outcome", reasoning.outcome))
      : createElement("div", "box", createElement("h4", "", "The model's output is not a causal chain"), text),
    source && renderNote(`The implicit knowledge was written for “${source.premise}” (similarity ${source.similarity.toFixed(2)}).`),
    ...renderTruncationNotes(cut),
  ]);
}
