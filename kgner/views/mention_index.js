// An index of mentions, and filters, built from the marks of a rendered page.

const MAX_INDEX_ROWS = 200;
const CHINESE_VALUES = {
  present: "肯定", absent: "否定", possible: "可能", family: "家族", conditional: "条件",
  boundary: "边界错", type: "类型错", missed: "漏标", spurious: "多标",
};

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Return one group for each distinct mention, label, assertion and error, with its occurrences.
function groupMentions(articles) {
  const groups = new Map();
  for (const article of articles) {
    for (const mark of article.querySelectorAll("mark:not([data-resumed])")) {
      const [label, assertion, error, span] = ["label", "assertion", "error", "span"]
        .map((name) => mark.getAttribute(`data-${name}`) ?? "");
      // A correct prediction repeats its gold entity, which is counted already.
      if (!error && mark.closest(".sides > :last-child")) continue;
      const [start, end] = span.split("-");
      let mention = mark.textContent;
      if (mention.length < end - start) mention = [...mark.closest("p").textContent].slice(start, end).join("");
      const key = [mention, label, assertion, error].join("\0");
      if (!groups.has(key)) groups.set(key, { mention, label, assertion, error, colour: mark.className, marks: [], articles: [] });
      groups.get(key).marks.push(mark);
      groups.get(key).articles.push(article);
    }
  }
  return [...groups.values()];
}

// `translate` takes a Chinese and an English text, and returns the one to show.
export function addMentionIndex(root, translate) {
  const articles = [...root.querySelectorAll("article")];
  const groups = groupMentions(articles);
  if (!groups.length) return;

  function createSelect(name, title) {
    const values = [...new Set(groups.map((group) => group[name]))].filter(Boolean).sort();
    const formatValue = (x) => (name !== "label" && CHINESE_VALUES[x] ? translate(CHINESE_VALUES[x], x) : x);
    const options = values.map((value) => new Option(formatValue(value), value));
    return createElement("select", { name, ariaLabel: title, hidden: !values.length }, new Option(title, ""), ...options);
  }

  const placeholder = translate("查找实体", "Find a mention");
  const search = createElement("input", { type: "search", name: "mention", placeholder, ariaLabel: placeholder, spellcheck: false });
  const selects = [
    createSelect("label", translate("全部类型", "All types")),
    createSelect("assertion", translate("全部断言", "All assertions")),
    createSelect("error", translate("错误类别", "Kind of error")),
  ];
  const clear = createElement("button", { type: "button", onclick: () => setFilter({}) }, translate("清除", "Clear"));
  const status = createElement("output");
  const list = createElement("div", { className: "mentions" });
  const panel = createElement("div", { className: "index" }, search, ...selects, clear, status, list);
  let isExact = false;
  let highlighted = [];

  function setFilter(values) {
    for (const control of [search, ...selects]) control.value = values[control.name] ?? "";
    isExact = Boolean(values.mention);
    applyFilter();
  }

  function applyFilter() {
    const query = search.value.trim().toLowerCase();
    const active = selects.filter((select) => select.value);
    const isFiltered = Boolean(query || active.length);
    const matches = groups.filter((group) => active.every(({ name, value }) => group[name] === value)
      && (isExact ? group.mention === search.value : group.mention.toLowerCase().includes(query)));
    const visible = new Set(isFiltered ? matches.flatMap((group) => group.articles) : articles);
    for (const article of articles) article.hidden = !visible.has(article);
    for (const mark of highlighted) mark.classList.remove("match");
    highlighted = isFiltered ? matches.flatMap((group) => group.marks) : [];
    for (const mark of highlighted) mark.classList.add("match");

    const rows = new Map();
    for (const { mention, label, colour, marks } of matches) {
      const key = `${mention}\0${label}`;
      rows.set(key, { mention, label, colour, count: (rows.get(key)?.count ?? 0) + marks.length });
    }
    const sorted = [...rows.values()].sort((a, b) => b.count - a.count).slice(0, MAX_INDEX_ROWS);
    list.replaceChildren(...sorted.map(createRow), rows.size > MAX_INDEX_ROWS ? "…" : "");
    const counts = [visible.size, articles.length].map((count) => count.toLocaleString("en"));
    status.value = `${translate("记录", "Records")} ${counts.join(" / ")}`;
    clear.hidden = !isFiltered;
  }

  function createRow({ mention, label, colour, count }) {
    const onclick = () => {
      setFilter({ ...Object.fromEntries(selects.map(({ name, value }) => [name, value])), mention, label });
      list.firstElementChild.focus();
    };
    const properties = { type: "button", className: `key ${colour}`, title: label, onclick };
    return createElement("button", properties, `${mention} `, createElement("b", {}, count.toLocaleString("en")));
  }

  search.addEventListener("input", () => (isExact = false));
  panel.addEventListener("input", applyFilter);
  for (const row of root.querySelectorAll("tr[data-label], tr[data-error]")) {
    const cell = row.cells[0];
    cell.replaceChildren(createElement("button", { type: "button" }, cell.textContent));
    row.addEventListener("click", () => {
      setFilter(row.dataset);
      panel.scrollIntoView();
    });
  }
  articles[0].before(panel);
  applyFilter();
}
