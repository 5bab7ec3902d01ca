// Writes text into the page. Names come from models, so nothing is ever parsed as HTML.

export function createTextElement(tagName, text) {
  return Object.assign(document.createElement(tagName), { textContent: text });
}

/** Sets the text of `element`, unless it is unchanged: replacing it would discard the user's selection. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
