import { createElement, renderAlignment, renderChains } from "./render.js";
import { decodeReview, encodeReview, formatReview, renderReview } from "./verdicts.js";

const $ = (id) => document.getElementById(id);
let apiKey = "";
let serverInfo;

async function fetchJson(path, body) {
  const isJson = !(body instanceof FormData);
  const headers = { ...(isJson && { "Content-Type": "application/json" }), ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: isJson ? JSON.stringify(body) : body })
    .catch(() => { throw new Error("the server cannot be reached"); });
  const result = await response.json().catch(() => ({}));
  if (response.status === 401) throw new Error("that is not this server's API key");
  if (!response.ok) throw new Error(result.error ?? `the server returned HTTP ${response.status}`);
  return result;
}

const formatError = (error) => `${error.message[0].toUpperCase()}${error.message.slice(1)}.`;

// `fetchResult` calls the server, and `renderResult` gets its latest result, or undefined after an error.
function handleSubmit(form, results, fetchResult, renderResult = (elements) => elements ?? []) {
  const [status, alert] = ["status", "alert"].map((role) => form.querySelector(`[role=${role}]`));
  let latestRequestId = 0;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const requestId = ++latestRequestId;
    status.textContent = "Working…";
    alert.textContent = "";
    results.ariaBusy = "true";
    let result;
    let errorMessage = "";
    try {
      result = await fetchResult(new FormData(form));
    } catch (error) {
      errorMessage = formatError(error);
    }
    if (requestId !== latestRequestId) return; // A stale response must not replace a newer one.
    results.replaceChildren(...renderResult(result).filter(Boolean));
    results.ariaBusy = "false";
    status.textContent = "";
    alert.textContent = errorMessage;
  });
}

const { abstract: textField, file: fileField } = $("verify").elements;
let currentReview;

async function fetchReview(data) {
  if (!serverInfo) throw new Error("enter the API key first");
  const claims = data.get("claims").split("\n").filter((line) => line.trim());
  const [file] = fileField.files;
  if (!file && !textField.value.trim()) throw new Error("paste an abstract, or choose a file");
  const { caveat } = serverInfo.verifier;
  if (!file) return { caveat, results: [await fetchJson("v1/verify", { abstract: textField.value, ...(claims.length && { claims }) })] };
  if (file.size > serverInfo.limits.file_bytes) throw new Error(`a file is limited to ${serverInfo.limits.file_bytes.toLocaleString("en")} bytes`);
  const upload = new FormData();
  upload.append("file", file);
  upload.append("full_text", "true");
  for (const claim of claims) upload.append("claims", claim);
  return { caveat, results: await fetchJson("v1/verify/file", upload) };
}

// The history entry holds the review, so that a reload keeps it and the address does not reveal it.
function storeReview(review) {
  const elements = review ? renderReview(review) : [];
  currentReview = review;
  history.replaceState(review, "", location.hash.startsWith("#review=") ? "#claims" : undefined);
  $("sharing").hidden = !review;
  $("sharing").lastElementChild.textContent = "";
  return elements;
}

handleSubmit($("verify"), $("verdicts"), fetchReview, storeReview);
textField.addEventListener("input", () => { fileField.value = ""; });
fileField.addEventListener("change", () => {
  textField.value = "";
  if (fileField.files.length) $("verify").requestSubmit();
});
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  location.hash = "#claims";
  if (files.length > 1) {
    $("verify").querySelector("[role=alert]").textContent = "Drop one file at a time, or put them in a zip file.";
    return;
  }
  fileField.files = files;
  fileField.dispatchEvent(new Event("change"));
});

// Browsers offer the clipboard only at localhost and over HTTPS.
async function copyText(text, message) {
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  $("sharing").lastElementChild.replaceChildren(
    navigator.clipboard ? message : Object.assign(createElement("textarea"), { value: text, ariaLabel: "Text to copy" }));
}

$("copy-text").addEventListener("click", () => copyText(formatReview(currentReview), "Copied."));
$("copy-link").addEventListener("click", async () => copyText(
  new URL(`#review=${await encodeReview(currentReview)}`, location.href).href, "Copied. The link itself holds these results and their text."));
$("download").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(currentReview.results, null, 2)], { type: "application/json" }));
  Object.assign(createElement("a"), { href, download: "verdicts.json" }).click();
  URL.revokeObjectURL(href);
});

async function showCurrentTab() {
  const links = [...document.querySelectorAll("nav [href^='#']:not([hidden])")];
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const section of document.querySelectorAll("main > section")) section.hidden = `#${section.id}` !== current.hash;
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  try {
    const isLink = location.hash.startsWith("#review=");
    const review = isLink ? await decodeReview(location.hash.slice("#review=".length)) : currentReview ?? history.state;
    $("verdicts").replaceChildren(...storeReview(review));
  } catch {
    $("verify").querySelector("[role=alert]").textContent = "This link is incomplete; ask for it again.";
  }
}

handleSubmit($("align"), $("alignments"), async (data) => {
  if (!serverInfo) throw new Error("enter the API key first");
  const item = { abstract: data.get("abstract"), aligners: data.getAll("aligner"), k: Number(data.get("k")) };
  if (data.get("conclusion").trim()) item.conclusion = data.get("conclusion");
  if (!item.aligners.length) throw new Error("choose at least one aligner");
  const model = data.get("model");
  const result = await (model ? fetchJson("v1/sufficiency", { ...item, model }) : fetchJson("v1/align", item));
  return renderAlignment(result, serverInfo, "conclusion" in item);
});

// A typed conclusion belongs to one abstract, so it is cleared when that whole text is replaced.
const { abstract: abstractField, conclusion: conclusionField } = $("align").elements;
abstractField.addEventListener("beforeinput", () => {
  const { value, selectionStart, selectionEnd } = abstractField;
  const remainingText = value.slice(0, selectionStart) + value.slice(selectionEnd);
  if (value.trim() && !remainingText.trim()) conclusionField.value = "";
});

handleSubmit($("reason"), $("explanations"), async (data) =>
  renderChains(await fetchJson("v1/reason", { ...Object.fromEntries(data), candidates: Number(data.get("candidates")) })));

function populateModelSelect(form, task) {
  const names = serverInfo.models.filter((model) => model.task === task).map((model) => model.name);
  form.elements.model.replaceChildren(...names.map((name) => new Option(name)));
  form.elements.model.parentElement.hidden = names.length < 2;
  return names.length > 0;
}

async function loadServerInfo() {
  serverInfo = await fetchJson("v1/models");
  $("aligners").append(...serverInfo.aligners.map((name, index) => createElement("label", "",
    Object.assign(createElement("input"), { type: "checkbox", name: "aligner", value: name, checked: index < 4 }), name)));
  document.querySelector("[href='#claims']").hidden = !serverInfo.verifier;
  if (!serverInfo.verifier) showCurrentTab();
  populateModelSelect($("align"), "conclusion");
  $("no-reasoner").hidden = populateModelSelect($("reason"), "reasoning");
  $("reason").hidden = !$("no-reasoner").hidden;
  showArgumentExamples();
  $("key-form").hidden = true;
  $("server-error").textContent = "";
}

function addExample(form, name, values) {
  const button = Object.assign(createElement("button", "", name), { type: "button" });
  button.addEventListener("click", () => {
    for (const [field, value] of Object.entries(values)) form.elements[field].value = value;
    form.requestSubmit();
  });
  form.querySelector(".examples").append(button);
}

// Each model has the examples that it can explain.
function showArgumentExamples() {
  const form = $("reason");
  const model = serverInfo.models.find(({ name, task }) => task === "reasoning" && name === form.elements.model.value);
  for (const button of form.querySelectorAll(".examples button")) button.remove();
  for (const argument of model?.examples ?? []) addExample(form, argument.claim, argument);
  form.querySelector(".examples").hidden = !model?.examples.length;
}

$("reason").elements.model.addEventListener("change", showArgumentExamples);

const showServerError = (error) => { $("server-error").textContent = formatError(error); };

$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  apiKey = $("key-form").elements.key.value.trim();
  loadServerInfo().catch(showServerError);
});

window.addEventListener("hashchange", showCurrentTab);
await showCurrentTab();
try {
  const examples = await fetchJson("examples");
  $("key-form").hidden = !examples.needs_key;
  if (!examples.needs_key) await loadServerInfo();
  for (const [name, abstract] of Object.entries(examples.abstracts)) {
    addExample($("verify"), name, { abstract, claims: "", file: "" });
    addExample($("align"), name, { abstract, conclusion: "" });
  }
} catch (error) {
  showServerError(error);
}
