function createThumbnail(thumbnail, isClickable, setTriggerValue) {
  const cell = document.createElement(isClickable ? "button" : "div");
  cell.className = thumbnail.is_selected ? "thumbnail selected" : "thumbnail";
  cell.title = thumbnail.tooltip || thumbnail.caption;
  if (isClickable) cell.onclick = () => setTriggerValue("clicked", thumbnail.id);
  const image = document.createElement("img");
  image.src = thumbnail.source;
  image.alt = cell.title;
  if (thumbnail.border_color) image.style.borderColor = thumbnail.border_color;
  cell.append(image);
  for (const className of ["badge", "name", "caption"]) {
    if (!thumbnail[className]) continue;
    const span = document.createElement("span");
    span.className = className;
    span.textContent = thumbnail[className];
    cell.append(span);
  }
  return cell;
}

// `toggles` holds the state of every checkbox that the user has changed. Each event sends all of it, and it overrides the
// server's state, so that quick clicks survive merged events and late responses.
function addCheckbox(cell, thumbnail, toggles, setTriggerValue) {
  const checkbox = document.createElement("input");
  checkbox.type = "checkbox";
  checkbox.ariaLabel = `Select ${thumbnail.name}`;
  checkbox.checked = toggles.get(thumbnail.id) ?? thumbnail.is_checked;
  checkbox.onchange = () => {
    toggles.set(thumbnail.id, checkbox.checked);
    setTriggerValue("toggled", [...toggles]);
  };
  const wrapper = document.createElement("div");
  wrapper.className = "checkable";
  wrapper.append(cell, checkbox);
  return wrapper;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".grid");
  const focusedIndex = [...grid.querySelectorAll("button, input")].indexOf(grid.getRootNode().activeElement);
  grid.toggles ??= new Map();
  grid.style.gridTemplateColumns = data.columns;
  grid.replaceChildren(
    ...data.thumbnails.map((thumbnail) => {
      const cell = createThumbnail(thumbnail, data.clickable, setTriggerValue);
      return data.checkable ? addCheckbox(cell, thumbnail, grid.toggles, setTriggerValue) : cell;
    }),
  );
  grid.querySelectorAll("button, input")[focusedIndex]?.focus({ preventScroll: true });
}
