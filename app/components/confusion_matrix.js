function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function createHeader(data) {
  const row = createElement("tr");
  row.append(createElement("td", "true ↓ predicted →", "corner"));
  for (const name of data.columns) {
    const heading = Object.assign(createElement("th"), { scope: "col", title: name });
    heading.append(createElement("span", name, data.has_vertical_headings ? "vertical" : ""));
    row.append(heading);
  }
  const header = createElement("thead");
  header.append(row);
  return header;
}

function createRow(data, rowIndex, selectCell) {
  const { name, is_seen, correct_column } = data.rows[rowIndex];
  const counts = data.counts[rowIndex];
  const total = counts.reduce((sum, count) => sum + count);
  const isFirstUnseen = !is_seen && data.rows[rowIndex - 1]?.is_seen;
  const row = createElement("tr", "", isFirstUnseen ? "first-unseen" : "");
  const heading = Object.assign(createElement("th"), { scope: "row", title: name });
  const label = createElement("div", "", "row-label");
  label.append(createElement("span", name, "name"), createElement("span", is_seen ? "" : "unseen", "tag"));
  label.style.borderColor = is_seen ? data.seen_color : data.unseen_color;
  heading.append(label);
  row.append(heading);
  counts.forEach((count, columnIndex) => {
    const button = createElement("button", count.toLocaleString("en-US"));
    button.dataset.cell = `${rowIndex}.${columnIndex}`;
    button.className = columnIndex === correct_column ? "correct" : "error";
    button.ariaPressed = button.dataset.cell === data.selected?.join(".");
    button.ariaLabel = button.title = `${name} → ${data.columns[columnIndex]}: ${count} of ${total}`;
    button.disabled = count === 0;
    button.style.setProperty("--intensity", Math.sqrt(count / total)); // The square root keeps small rates visible.
    button.onclick = () => selectCell(button.dataset.cell);
    const cell = createElement("td");
    cell.append(button);
    row.append(cell);
  });
  return row;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const matrix = parentElement.querySelector(".matrix");
  const focusedCell = parentElement.activeElement?.dataset.cell;
  const body = createElement("tbody");
  body.append(...data.rows.map((_, index) => createRow(data, index, (cell) => setTriggerValue("clicked", cell))));
  const table = createElement("table");
  table.ariaLabel = "Confusion matrix";
  table.append(createHeader(data), body);
  matrix.replaceChildren(table);
  matrix.querySelector(`[data-cell="${focusedCell}"]`)?.focus({ preventScroll: true });
}
