// The language, requests and status line that both pages use.

export { createElement } from "./mention_index.js";

export const language = navigator.language.startsWith("zh") ? "zh" : "en";
export const translate = (chinese, english) => (language === "zh" ? chinese : english);
export const getElement = (id) => document.getElementById(id);

// The markup is in Chinese, with the English text or placeholder in `data-en`.
if (language === "en") {
  document.documentElement.lang = "en";
  for (const element of document.querySelectorAll("[data-en]")) {
    element[element.placeholder ? "placeholder" : "textContent"] = element.dataset.en;
  }
}

const MESSAGE_BY_STATUS = {
  401: translate("口令不对。请刷新页面后重新输入。", "The token is wrong. Reload the page to enter it again."),
  408: translate("上传超时，请重试。", "The upload timed out. Try again."),
  413: translate("内容太多，请分成几份。每份最多 16 MB、2 万条记录、100 万字。", "That is too large. Split it into parts of at most 16 MB, 20,000 records and 1,000,000 characters."),
  429: translate("服务器正忙，请稍后重试。", "The server is busy. Try again shortly."),
  500: translate("服务器出错，请管理员查看日志。", "The server failed. Its log says where."),
};

// Return the response to a GET, or to a POST of `body`. A failure has `status` and `detail`.
export async function sendRequest(path, { query = {}, body, signal } = {}) {
  const options = { signal, body, method: body ? "POST" : "GET" };
  if (body && !(body instanceof FormData)) {
    options.body = JSON.stringify(body);
    options.headers = { "Content-Type": "application/json" };
  }
  const response = await fetch(`${path}?${new URLSearchParams({ ...query, language })}`, options);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(response.statusText), { status: response.status, detail });
}

export function describeError({ status }) {
  if (!status) return translate("无法连接服务器。", "The server cannot be reached.");
  return MESSAGE_BY_STATUS[status] ?? translate("服务器拒绝了请求。", "The server refused the request.");
}

// Show `message`, with the server's English `details` collapsed and without command-line advice.
export function showStatus(message, { isError = false, details = [] } = {}) {
  const sentences = details.filter(Boolean).map((text) => text.split(/(?<=\.) /).filter((x) => !/ --\w|^It also/.test(x)).join(" "));
  const text = sentences.join("\n").trim();
  getElement("status").hidden = !message && !text;
  getElement("status").classList.toggle("failed", isError);
  getElement("message").textContent = message;
  getElement("details").hidden = !text;
  getElement("details").lastElementChild.textContent = text;
}
