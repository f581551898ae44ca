// The page that tags a pasted text or a dropped file.

import { createElement, describeError, getElement, sendRequest, showStatus, translate } from "./common.js";
import { addMentionIndex } from "./mention_index.js";

const RELATIONS = {
  HAS_PINYIN: translate("拼音", "Pinyin"),
  HAS_RADICAL: translate("部首", "Radical"),
  HAS_STRUCTURE: translate("结构", "Structure"),
  HAS_STROKES: translate("笔画", "Strokes"),
  HAS_POS: translate("词性", "Part of speech"),
  HAS_MORPHOLOGY: translate("造字法", "Formation"),
  HAS_COMPONENT: translate("部件", "Components"),
  VARIANT_OF: translate("简体", "Simplified"),
  CONTAINS: translate("含字", "Characters"),
  IS_A: translate("类型", "Type"),
  SYNONYM_OF: translate("规范名（模型标注）", "Preferred name (model-labelled)"),
  HAS_SYNONYM: translate("同义词（模型标注）", "Synonyms (model-labelled)"),
  KIND_OF: translate("属于（模型标注）", "Kind of (model-labelled)"),
  HAS_SITE: translate("部位（模型标注）", "Site (model-labelled)"),
  HAS_SYMPTOM: translate("症状（模型标注）", "Symptoms (model-labelled)"),
  TREATED_WITH: translate("用药（模型标注）", "Drugs (model-labelled)"),
};

const ADVICE_BY_FILENAME = [
  [/\.(doc|wps|rtf|odt|mht)$/i, translate("请在 Word 或 WPS 中另存为 .docx。", "Save it as .docx in Word or WPS.")],
  [/\.(png|jpe?g|tiff?|bmp|pdf)$/i, translate("图片和扫描件需要先做文字识别（OCR）。", "An image or a scan needs OCR first.")],
  [/\.(zip|gz|rar|7z)$/i, translate("请先解压。", "Unpack it first.")],
  [/\.(xls[xm]?|docx)$/i, translate("它可能已加密、已损坏，或所选的列不对。", "It may be encrypted or damaged, or lack the selected columns.")],
  [/./, translate("请检查文件内容，或换一种编码。", "Check its content, or choose another encoding.")],
];

let file;
let tableUrl;
const abortControllers = {};

// A request aborts the previous one of its `kind`, so that a stale response is never shown.
function sendLatestRequest(kind, path, body) {
  abortControllers[kind]?.abort();
  abortControllers[kind] = new AbortController();
  return sendRequest(path, { body, signal: abortControllers[kind].signal });
}

function showError(error) {
  if (error.name === "AbortError") return;
  const message = file && error.status === 400
    ? translate("无法读取这个文件。", "This file cannot be read. ") + ADVICE_BY_FILENAME.find(([pattern]) => pattern.test(file.name))[1]
    : describeError(error);
  showStatus(message, { isError: true, details: error.status === 400 ? [error.detail] : [] });
}

// Show the progress lines of `response`, and return its last line, which is the result.
async function readResult(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = buffer + lines[0];
    buffer = lines.pop();
    for (const update of lines.map((line) => JSON.parse(line))) {
      if (update.html) return update;
      getElement("progress").value = update.done / update.total;
    }
  }
  throw Object.assign(new Error("The response has no result."), { status: 500 });
}

function clearResults() {
  abortControllers.tag?.abort();
  getElement("results").replaceChildren();
  getElement("download").disabled = getElement("working").hidden = true;
  getElement("progress").removeAttribute("value");
  URL.revokeObjectURL(tableUrl);
  showStatus("");
}

function showResult({ html, table, warnings, columns, is_labelled, shown_count, record_count }) {
  getElement("results").innerHTML = html; // The server has escaped every text in it.
  if (record_count > 1) addMentionIndex(getElement("results"), translate);
  tableUrl = URL.createObjectURL(new Blob([Uint8Array.from(atob(table), (byte) => byte.charCodeAt(0))]));
  getElement("download").disabled = false;
  getElement("columns").replaceChildren(...columns.map(([value, checked]) =>
    createElement("label", {}, createElement("input", { type: "checkbox", value, checked }), value)));
  const messages = [
    is_labelled && translate("此文件已有标注，按原样显示。", "This file has its own entities, which are shown unchanged."),
    shown_count < record_count && translate(`只显示前 ${shown_count} 条，下载的表格含全部记录。`, `The first ${shown_count} records are shown. The table has them all.`),
    warnings.length && translate("读取文件时有提示。", "There are notices about this file."),
  ];
  showStatus(messages.filter(Boolean).join("\n"), { details: warnings });
}

async function findEntities() {
  clearResults();
  const columns = [...getElement("columns").querySelectorAll(":checked")];
  if (file && getElement("columns").childElementCount && !columns.length) {
    return showStatus(translate("请至少选择一列。", "Select at least one column."));
  }
  const form = new FormData();
  form.set("file", file);
  form.set("encoding", getElement("encoding").value);
  for (const { value } of columns) form.append("column", value);
  if (!file) getElement("text").value ||= getElement("text").placeholder;
  const [path, body] = file ? ["page/file", form] : ["page/text", { text: getElement("text").value }];
  getElement("working").hidden = false;
  try {
    showResult(await readResult(await sendLatestRequest("tag", path, body)));
  } catch (error) {
    if (error.name === "AbortError") return;
    showError(error);
  }
  getElement("working").hidden = true;
}

function setFile(selected) {
  file = selected;
  getElement("name").textContent = file?.name;
  getElement("encoding").value = "";
  getElement("columns").replaceChildren();
  getElement("file-options").hidden = !file;
  getElement("text").hidden = Boolean(file);
  if (file) findEntities();
  else clearResults();
}

function selectFile(files) {
  if (files.length > 1) showStatus(translate("一次只能读一个文件。", "Give one file at a time."), { isError: true });
  if (files.length === 1) setFile(files[0]);
}

async function showFacts(text) {
  const facts = Object.entries(await (await sendLatestRequest("facts", "facts", { text })).json());
  const list = createElement("dl", {}, ...facts.flatMap(([relation, values]) =>
    [createElement("dt", {}, RELATIONS[relation] ?? relation), createElement("dd", {}, values.join("、"))]));
  const emptyMessage = createElement("p", {}, translate("图谱中没有它。", "The graph has nothing on this."));
  setFacts(createElement("h2", {}, text), facts.length ? list : emptyMessage);
}

function setFacts(...elements) {
  getElement("facts").replaceChildren(...elements);
  getElement("hint").hidden = elements.length > 0;
  getElement("close").hidden = !elements.length;
  if (!elements.length) CSS.highlights?.clear();
}

// Return the range of the character under the pointer. A character may be two UTF-16 units.
function getCharacterRange({ target, clientX: x, clientY: y }) {
  const containsPointer = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
  const range = new Range();
  for (const node of target.childNodes) {
    range.selectNode(node);
    if (node.nodeType !== Node.TEXT_NODE || !containsPointer(range.getBoundingClientRect())) continue;
    let offset = 0;
    for (const character of node.data) {
      range.setStart(node, offset);
      range.setEnd(node, (offset += character.length));
      if ([...range.getClientRects()].some(containsPointer)) return range;
    }
  }
}

function addSubmitListener(id, handler) {
  getElement(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

addSubmitListener("input", findEntities);
addSubmitListener("lookup", () => showFacts(getElement("query").value.trim()).catch(showError));
getElement("columns").addEventListener("change", findEntities);
getElement("encoding").addEventListener("change", () => {
  getElement("columns").replaceChildren();
  findEntities();
});
getElement("remove").addEventListener("click", () => setFile(undefined));
getElement("cancel").addEventListener("click", clearResults);
getElement("close").addEventListener("click", () => setFacts());
addEventListener("keydown", (event) => event.key === "Escape" && setFacts());
getElement("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) findEntities();
});
getElement("choose").addEventListener("click", () => getElement("file").click());
getElement("file").addEventListener("change", ({ target }) => {
  selectFile(target.files);
  target.value = "";
});
getElement("download").addEventListener("click", () => {
  createElement("a", { href: tableUrl, download: "entities.xlsx" }).click();
});
getElement("results").addEventListener("click", (event) => {
  const range = event.target.matches(".text, mark") && getCharacterRange(event);
  if (!range) return;
  CSS.highlights?.set("selected", new Highlight(range));
  showFacts(range.toString()).catch(showError);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") selectFile(event.dataTransfer.files);
  });
}
