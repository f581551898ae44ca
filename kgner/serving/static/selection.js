// Conversion between the browser's selection and code point offsets in a rendered paragraph.

const countCodePoints = (text) => [...text].length;

// Return the {start, end} of the selected part of `paragraph`, or null if none of it is selected.
export function getSelectedSpan(paragraph) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.getRangeAt(0).intersectsNode(paragraph)) return null;
  const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
  const getOffset = (node, offset) => {
    const prefix = new Range();
    prefix.selectNodeContents(paragraph);
    if (prefix.comparePoint(node, offset) <= 0) prefix.setEnd(node, offset);
    return countCodePoints(prefix.toString());
  };
  const span = { start: getOffset(startContainer, startOffset), end: getOffset(endContainer, endOffset) };
  return span.start < span.end ? span : null;
}

export function selectSpan(paragraph, { start, end }) {
  const walker = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT);
  const range = new Range();
  for (let offset = 0; offset < end && walker.nextNode(); ) {
    const characters = [...walker.currentNode.data];
    const getPoint = (target) => [walker.currentNode, characters.slice(0, target - offset).join("").length];
    if (offset <= start && start < offset + characters.length) range.setStart(...getPoint(start));
    if (end <= offset + characters.length) range.setEnd(...getPoint(end));
    offset += characters.length;
  }
  getSelection().removeAllRanges();
  getSelection().addRange(range);
  const { top, bottom } = range.getBoundingClientRect();
  if (top < innerHeight / 4 || bottom > innerHeight * 0.8) scrollBy(0, top - innerHeight / 2);
}
