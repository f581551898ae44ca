// The review page. The server saves and renders every change, so what is shown is on disk.

import { createElement, describeError, getElement, sendRequest, showStatus, translate } from "./common.js";
import { getSelectedSpan, selectSpan } from "./selection.js";

const CLAUSE_END = /[，。；：！？,;\n]/;

let note;
let characters = [];
// The {start, end, label} of the selected entity. A text selection takes precedence.
let selectedEntity = null;
const undoStack = [];
let actionQueue = Promise.resolve();
let pendingCount = 0;
// The note that accepting the note `fromKey` leads to.
let prefetched = {};

const getParagraph = () => getElement("note").querySelector(".text");
const isSameEntity = (a, b) => a.start === b?.start && a.end === b.end && a.label === b.label;
const getTextSpan = () => getSelectedSpan(getParagraph());
const getEntity = () => (getTextSpan() ? undefined : note.entities.find((x) => isSameEntity(x, selectedEntity)));
const showHint = (chinese, english) => showStatus(translate(chinese, english));

// Run actions in order, so that each sees the result of the previous one.
function enqueueAction(action) {
  pendingCount += 1;
  actionQueue = actionQueue.then(action).catch(handleError).finally(() => (pendingCount -= 1));
}

async function handleError(error) {
  let message = translate("这次操作未保存。", "That action was not saved. ") + describeError(error);
  if (error.status === 409) {
    undoStack.length = 0;
    await loadNote("stay").catch(() => {});
    message = translate("这条病历已在另一个标签页中修改。现在显示的是最新内容，请重做这次修改。",
      "This note was changed in another tab. It is now up to date here: make your change again.");
  }
  showStatus(message, { isError: true, details: error.status === 409 ? [] : [error.detail] });
}

function showNote(next) {
  if (next.key !== note?.key) {
    scrollTo(0, 0);
    // A failure is reported by the request that acceptNote repeats.
    fetchNote("unaccepted", next.key).then((result) => (prefetched = { fromKey: next.key, note: result }), () => {});
  }
  note = next;
  characters = [...note.text];
  history.replaceState(null, "", `#${note.key}`);
  getElement("note").innerHTML = note.html; // The server has escaped every text in it.
  getElement("note").classList.toggle("accepted", note.accepted);
  getElement("types").replaceChildren(...note.labels.map(createTypeButton));
  const [number, count, total] = [note.number, note.accepted_count, note.total].map((x) => x.toLocaleString("en"));
  getElement("counts").value = translate(`第 ${number} 条 · 已通过 ${count} / ${total}`, `Note ${number} · ${count} of ${total} accepted`);
  getElement("state").value = note.accepted ? translate("✓ 已通过", "✓ Accepted")
    : note.revision ? translate("草稿已保存", "Draft saved") : translate("待审核", "Not reviewed");
  getElement("output").textContent = translate("已通过的病历保存在 ", "Accepted notes are saved in ") + note.output;
  showStatus(note.accepted_count === note.total ? translate("全部病历已通过。", "All notes are accepted.") : "");
  getElement("note").focus({ preventScroll: true });
  selectEntity(null);
}

function createTypeButton([label, colour], index) {
  const button = createElement("button", { className: `key c${colour}` }, label);
  if (index < 10) button.append(createElement("kbd", {}, (index + 1) % 10));
  button.dataset.label = label;
  return button;
}

function selectEntity(entity) {
  selectedEntity = entity;
  getSelection().removeAllRanges();
  for (const mark of getParagraph().querySelectorAll("mark")) {
    const isSelected = mark.classList.toggle("selected", isSameEntity(parseMark(mark), entity));
    if (isSelected) mark.scrollIntoView({ block: "nearest" });
  }
}

function parseMark({ dataset }) {
  const [start, end] = dataset.span.split("-").map(Number);
  return { start, end, label: dataset.label };
}

async function fetchNote(move, key = note.key) {
  return (await sendRequest("review/note", { query: { key, move } })).json();
}

const loadNote = async (move, key) => showNote(await fetchNote(move, key));

async function sendUpdate({ key, revision }, { entities, accepted }) {
  return (await sendRequest("review/note", { body: { key, revision, entities, accepted } })).json();
}

async function saveChanges(changes) {
  const before = note;
  const after = await sendUpdate(before, { ...before, ...changes });
  undoStack.push({ before, after });
  showNote(after);
}

async function undoChange() {
  if (!undoStack.length) return showHint("没有可撤销的操作。", "There is nothing to undo.");
  const { before, after } = undoStack.at(-1);
  showNote(await sendUpdate(after, before));
  undoStack.pop();
  const previous = undoStack.findLast((entry) => entry.after.key === note.key);
  if (previous?.after.revision === before.revision) previous.after = note;
}

// Either argument may be undefined, to add or to delete.
async function replaceEntity(previous, next) {
  await saveChanges({ entities: [...note.entities.filter((x) => x !== previous), ...(next ? [next] : [])] });
  selectEntity(next);
}

function updateEntity(update) {
  const entity = getEntity() ?? note.entities.find((x) => isSameEntity(x, { ...getTextSpan(), label: x.label }));
  if (!entity) return showHint("请先点击一个实体。", "Click an entity first.");
  return replaceEntity(entity, update(entity));
}

// The code, term and attributes described the previous span or label, so they are dropped.
function changeSpan(entity, changes) {
  const { start, end, label, assertion, cue, historical, experiencer, section } = entity;
  return { start, end, label, assertion, cue, historical, experiencer, section, ...changes };
}

function getTrimmedSpan() {
  const span = getTextSpan();
  while (span && span.start < span.end && !characters[span.start].trim()) span.start += 1;
  while (span && span.start < span.end && !characters[span.end - 1].trim()) span.end -= 1;
  return span && span.start < span.end ? span : null;
}

function applyLabel(label) {
  const span = getTrimmedSpan();
  const entity = span ? note.entities.find((x) => x.start === span.start && x.end === span.end) : getEntity();
  if (entity) return entity.label === label ? selectEntity(entity) : replaceEntity(entity, changeSpan(entity, { label }));
  if (span) return replaceEntity(undefined, { ...span, label });
  showHint("请先选中文字，或点击一个实体。", "Select text or click an entity first.");
}

function applyAssertion(assertion) {
  // A relative's denied finding is `absent` with the experiencer `family`.
  const experiencer = { present: "patient", family: "family" }[assertion];
  return updateEntity((entity) => ({ ...entity, assertion, cue: null, experiencer: experiencer ?? entity.experiencer }));
}

// Move the entity that overlaps the text selection most onto that selection.
function applyBoundary() {
  const span = getTrimmedSpan();
  const computeOverlap = ({ start, end }) => (Math.min(end, span.end) - Math.max(start, span.start))
    / (Math.max(end, span.end) - Math.min(start, span.start));
  const [entity] = span ? note.entities.filter((x) => computeOverlap(x) > 0).sort((a, b) => computeOverlap(b) - computeOverlap(a)) : [];
  if (!entity) return showHint("请先选中该实体的正确文字。", "Select the entity's right text first.");
  return replaceEntity(entity, changeSpan(entity, span));
}

function moveBoundary(side, step) {
  const entity = getEntity();
  const span = { ...(entity ?? getTextSpan() ?? { start: 0, end: 0 }) };
  span[side] += step;
  if (span.start < 0 || span.start >= span.end || span.end > characters.length) return;
  return entity ? replaceEntity(entity, changeSpan(entity, { [side]: span[side] })) : selectSpan(getParagraph(), span);
}

// Select one character: the next in the direction `step`, or the first of the next clause.
function moveCursor(step, byClause = false) {
  const span = getTextSpan() ?? selectedEntity;
  let start = !span ? 0 : step > 0 ? span.end : span.start - 1;
  const isSkipped = () => !characters[start].trim() || (byClause && !CLAUSE_END.test(characters[start - 1]));
  while (start > 0 && start < characters.length && isSkipped()) start += step;
  if (start < 0 || start >= characters.length) return;
  selectEntity(null);
  selectSpan(getParagraph(), { start, end: start + 1 });
}

function selectAdjacentEntity(step) {
  const { entities } = note;
  const index = entities.indexOf(getEntity());
  const start = getTextSpan()?.start ?? 0;
  const nearest = step > 0 ? entities.find((x) => x.start >= start) : entities.findLast((x) => x.start < start);
  selectEntity(index < 0 ? nearest ?? entities.at(step > 0 ? 0 : -1) : entities.at((index + step) % entities.length));
}

async function deleteEntity() {
  const start = getEntity()?.start;
  await updateEntity(() => undefined);
  if (start !== undefined) selectSpan(getParagraph(), { start, end: start + 1 });
}

// The prefetched note is shown during the save, and then refreshed. A failed save goes back.
async function acceptNote() {
  const before = note;
  const saving = before.accepted ? before : sendUpdate(before, { ...before, accepted: true });
  const results = Promise.allSettled([saving, fetchNote("unaccepted")]);
  if (prefetched.fromKey === before.key && prefetched.note.key !== before.key) showNote(prefetched.note);
  const [saved, loaded] = await results;
  if (saved.reason) {
    showNote(before);
    throw saved.reason;
  }
  const after = saved.value;
  if (after !== before) undoStack.push({ before, after });
  const hasNext = loaded.value && loaded.value.key !== after.key;
  showNote(hasNext ? { ...loaded.value, accepted_count: after.accepted_count } : after);
}

// Keyed by `KeyboardEvent.code`, which an input method leaves unchanged.
const ACTIONS = {
  Enter: acceptNote,
  NumpadEnter: acceptNote,
  Delete: deleteEntity,
  Backspace: deleteEntity,
  Escape: () => selectEntity(null),
  KeyB: applyBoundary,
  KeyH: () => updateEntity((entity) => ({ ...entity, historical: !entity.historical })),
  KeyJ: () => selectAdjacentEntity(1),
  KeyK: () => selectAdjacentEntity(-1),
  KeyN: () => loadNote("next"),
  KeyP: () => loadNote("previous"),
  KeyZ: undoChange,
  ArrowLeft: () => moveCursor(-1),
  ArrowRight: () => moveCursor(1),
  ArrowUp: () => moveCursor(-1, true),
  ArrowDown: () => moveCursor(1, true),
  ShiftArrowLeft: () => moveBoundary("end", -1),
  ShiftArrowRight: () => moveBoundary("end", 1),
  BracketLeft: () => moveBoundary("start", -1),
  BracketRight: () => moveBoundary("start", 1),
};
for (const { dataset } of document.querySelectorAll("button[data-assertion]")) {
  ACTIONS[dataset.key] = () => applyAssertion(dataset.assertion);
}
for (let index = 0; index < 10; index++) {
  const digit = (index + 1) % 10;
  ACTIONS[`Digit${digit}`] = ACTIONS[`Numpad${digit}`] = () => note.labels[index] && applyLabel(note.labels[index][0]);
}

addEventListener("keydown", (event) => {
  const action = ACTIONS[(event.shiftKey ? "Shift" : "") + event.code];
  const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && action !== undoChange);
  const isNative = event.target.matches("input") || (action === acceptNote && event.target.matches("button, summary"));
  if (!action || isBrowserShortcut || isNative) return;
  event.preventDefault();
  // Holding Enter must not accept notes that nobody has read.
  if (!(event.repeat && action === acceptNote)) enqueueAction(action);
});
addEventListener("mousedown", (event) => {
  if (event.target.closest("button")) event.preventDefault(); // This keeps the text selection.
});
addEventListener("click", ({ target }) => {
  const { key, label } = target.closest("button")?.dataset ?? {};
  if (key || label) enqueueAction(key ? ACTIONS[key] : () => applyLabel(label));
});
getElement("note").addEventListener("click", ({ target }) => {
  const entity = target.matches("mark") ? parseMark(target) : null;
  if (!getTextSpan()) enqueueAction(() => selectEntity(entity));
});
document.addEventListener("selectionchange", () => {
  if (!note || !getTextSpan()) return;
  selectedEntity = null;
  for (const mark of getParagraph().querySelectorAll(".selected")) mark.classList.remove("selected");
});

// Focusing the input clears the text selection, so the last one is restored on submit.
let lastTextSpan = null;
const typeInput = getElement("new-type").elements[0];
for (const type of ["pointerdown", "keydown"]) {
  addEventListener(type, () => {
    if (note && document.activeElement !== typeInput) lastTextSpan = getTextSpan();
  });
}
getElement("new-type").addEventListener("submit", (event) => {
  event.preventDefault();
  const label = typeInput.value.trim();
  if (!label) return;
  typeInput.value = "";
  typeInput.blur();
  if (lastTextSpan) selectSpan(getParagraph(), lastTextSpan);
  enqueueAction(() => applyLabel(label));
});
addEventListener("beforeunload", (event) => pendingCount && event.preventDefault());

enqueueAction(() => loadNote("stay", location.hash.slice(1)));
