// Builds the page from nodes and text. No string is ever parsed as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function find(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} id */
export function part(id) {
  return find(`#${id}`, HTMLElement);
}

/**
 * @param {string} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return node;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/**
 * A button that carries its purpose as data, for `onAction`, so that `show` may keep or replace it.
 * @param {string} text
 * @param {string} classes
 * @param {string} action
 * @param {string} value
 * @param {string} [label] what a screen reader says, where the text alone is unclear
 */
export function button(text, classes, action, value, label) {
  // A key that is too long for its line breaks between its parts.
  const parts = text.split(/(?=&)/).flatMap((piece) => [element("wbr", ""), piece]);
  const node = element("button", classes, ...parts.slice(1));
  Object.assign(node.dataset, { action, value });
  if (label) node.ariaLabel = label;
  return node;
}

/**
 * @param {string} action
 * @param {(value: string) => unknown} handle
 */
export function onAction(action, handle) {
  document.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLElement && target.dataset.action === action) handle(target.dataset.value ?? "");
  });
}

/**
 * @param {string} id
 * @param {(field: (name: string) => string) => unknown} handle
 */
export function onSubmit(id, handle) {
  const form = find(`#${id}`, HTMLFormElement);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    handle((name) => String(fields.get(name) ?? "").trim());
  });
}

/**
 * Makes `children` the content of `parent`. It leaves alone whatever is unchanged, so that
 * focus, a selection and an open menu all survive the refresh that comes each second.
 * @param {Node} parent
 * @param {Node[]} children
 */
export function show(parent, children) {
  const present = [...parent.childNodes];
  const focused = document.activeElement;
  children.forEach((child, index) => {
    const old = present[index];
    if (!old) parent.appendChild(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) show(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  for (const surplus of present.slice(children.length)) surplus.remove();
  if (focused instanceof HTMLElement && !focused.isConnected && parent instanceof Element) {
    const { action, value } = focused.dataset;
    const buttons = [...parent.querySelectorAll("button")];
    buttons.find(({ dataset }) => dataset.action === action && dataset.value === value)?.focus({ preventScroll: true });
  }
}

/**
 * Sets a part's text. An unchanged alert is not announced again.
 * @param {string} id
 * @param {unknown} message text, or an error
 */
export function say(id, message) {
  const text = message instanceof Error ? message.message : String(message);
  if (part(id).textContent !== text) part(id).textContent = text;
}

/** @param {number} share from 0 to 1 */
export function bar(share) {
  const filled = element("span", "");
  filled.style.width = `${Math.round(Math.min(1, Math.max(0, share)) * 100)}%`;
  return element("div", "bar", filled);
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
export function badge(text, tone = "") {
  return element("span", `badge ${tone}`, text);
}
