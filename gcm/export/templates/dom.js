// DOM helpers. Text is only ever inserted as text nodes, so a class name cannot become markup.

function getElement(id) {
  return document.getElementById(id);
}

function setText(id, text) {
  getElement(id).textContent = text;
}

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createImage(imageIndex) {
  return createElement("img", { src: data.images[imageIndex], alt: "", draggable: false });
}

function getGroupName(item) {
  return item.isSeen ? "seen" : "unseen";
}

function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/** Returns the CSS length at which `value` lies between `minimum` and `maximum`, clipped to that range. */
function formatPosition(value, minimum, maximum) {
  return `${100 * Math.min(Math.max((value - minimum) / (maximum - minimum), 0), 1)}%`;
}

/** Marks the button at `selectedIndex` as pressed, and makes it the only tab stop among `buttons`. */
function markSelected(buttons, selectedIndex) {
  buttons.forEach((button, index) => {
    button.setAttribute("aria-pressed", index === selectedIndex);
    button.tabIndex = index === selectedIndex ? 0 : -1;
  });
}
