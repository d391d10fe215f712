// Makes an element like another in place, so that focus, scroll, typed text and open details stay.
export function morph(element, wanted) {
  if (element.isEqualNode(wanted)) return;
  for (const name of element.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }

  const spare = Map.groupBy(element.children, kind);
  const children = [...wanted.childNodes].map((child) => {
    const match = spare.get(kind(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  const kept = new Set(children);
  for (const child of [...element.childNodes]) if (!kept.has(child)) child.remove();
  // Moving an element would reset it, so the new nodes go in around those that stay.
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
}

const kind = (node) => `${node.nodeName}#${node.id}`;
