// The review page's button that retrains, with its progress and result.

import { describeError, getElement, sendRequest, translate } from "./common.js";

const POLL_INTERVAL_MS = 500;

function describeResult(status) {
  const { training_count: trained, holdout_count: heldOut, entity_count: entities, directory } = status;
  const [before, after] = [status.f1_before, status.f1_after].map((f1) => `${(100 * f1).toFixed(1)}%`);
  return [
    translate(`F1：原模型 ${before} → 新模型 ${after}`, `F1: ${before} before → ${after} now`),
    translate(`用 ${trained} 条训练，在另外 ${heldOut} 条（${entities} 个实体）上测试。`,
      `Trained on ${trained} notes, tested on ${heldOut} others (${entities} entities).`),
    status.is_holdout_seen && translate("原模型的训练数据含测试病历，两个分数都偏高。", "The first model was trained on some test notes, so both figures are too high."),
    entities < 200 && translate("测试实体较少，结果仅供参考。", "With so few entities, this is a rough figure."),
    status.is_adopted ? translate("之后的病历由新模型预标注。", "The new model now makes the suggestions.")
      : translate("新模型不如原模型，未启用。", "The new model scored lower, so it is not used here."),
    translate(`已保存到 ${directory}`, `Saved in ${directory}`),
  ].filter(Boolean).join("\n");
}

const DESCRIPTIONS = {
  idle: () => translate("建议先通过 20 条左右。每 5 条留 1 条用于测试。", "Accept about 20 notes first. One in five is kept for testing."),
  too_few: ({ minimum }) => translate(`请先通过至少 ${minimum} 条病历。`, `Accept at least ${minimum} notes first.`),
  running: () => translate("正在训练，可以继续审核。", "Training. You can go on reviewing."),
  failed: ({ detail }) => translate("训练失败，已通过的病历不受影响。\n", "Training failed. The accepted notes are safe.\n") + detail,
  done: describeResult,
};

let timer;

async function updateStatus(path = "review/training", body = undefined) {
  let status;
  try {
    status = await (await sendRequest(path, { body })).json();
  } catch (error) {
    status = { state: "failed", detail: describeError(error) };
  }
  const isRunning = status.state === "running";
  getElement("training").textContent = DESCRIPTIONS[status.state](status);
  getElement("training").dataset.state = status.state;
  getElement("retrain").hidden = isRunning;
  getElement("progress").hidden = getElement("cancel").hidden = !isRunning;
  if (status.total) getElement("progress").value = status.done / status.total;
  else getElement("progress").removeAttribute("value");
  clearTimeout(timer);
  if (isRunning) timer = setTimeout(updateStatus, POLL_INTERVAL_MS);
}

getElement("retrain").addEventListener("click", () => updateStatus("review/training/start", {}));
getElement("cancel").addEventListener("click", () => updateStatus("review/training/cancel", {}));
updateStatus();
