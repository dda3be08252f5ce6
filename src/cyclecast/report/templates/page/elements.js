"use strict";

// Text reaches the document only through these, so it is never read as markup.
const spelled = text =>
  text.replace(/[\p{Cc}\p{Cf}]/gu, char => `\\u{${char.codePointAt(0).toString(16)}}`);

function filled(node, classes, children) {
  if (classes) node.setAttribute("class", classes);
  for (const child of children) {
    if (child) node.append(typeof child === "string" ? spelled(child) : child);
  }
  return node;
}

const element = (tag, classes, ...children) => filled(document.createElement(tag), classes, children);

function shape(tag, classes, attributes, ...children) {
  const node = filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  return node;
}

function button(classes, action, ...children) {
  const node = element("button", classes, ...children);
  node.addEventListener("click", action);
  return node;
}

function styled(node, properties) {
  for (const name in properties) node.style.setProperty(`--${name}`, properties[name]);
  return node;
}

function hinted(node, hint) {
  if (hint) node.title = spelled(hint);
  return node;
}

const withBar = (node, part) => styled(filled(node, `${node.className} bar`, []), { part: `${100 * part}%` });
const largest = (items, measure) => items.reduce((most, item) => Math.max(most, measure(item) ?? 0), 0);

// Rows of one height, of which only those in view exist.
class RowWindow {
  constructor(scroller, height, drawRow) {
    Object.assign(this, { scroller, height, drawRow, count: 0, drawn: "", rows: element("div", "rows") });
    scroller.classList.add("window");
    scroller.append(this.rows);
    scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  refill(count = this.count) {
    Object.assign(this, { count, drawn: "" });
    this.rows.style.height = `${count * this.height}px`;
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / this.height) - 10);
    const last = Math.min(this.count, Math.ceil((scrollTop + clientHeight) / this.height) + 10);
    if (this.drawn === `${first} ${last}`) return;
    this.drawn = `${first} ${last}`;
    const rows = [];
    for (let index = first; index < last; index++) {
      const row = this.drawRow(index);
      row.style.top = `${index * this.height}px`;
      rows.push(row);
    }
    this.rows.replaceChildren(...rows);
  }

  scrollTo(index) {
    this.scroller.scrollTop = index * this.height;
    this.draw();
  }
}
