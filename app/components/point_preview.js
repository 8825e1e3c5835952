// Shows the image of the hovered point of a Plotly chart. An image is requested once the pointer rests on its point.
const REQUEST_DELAY_MILLISECONDS = 60;

export default function ({ data, parentElement, setStateValue }) {
  const image = parentElement.querySelector("img");
  const state = (image.previewState ??= { sources: new Map(), index: null, timer: null });
  const getKey = (index) => `${data.scope}/${index}`;
  if (data.index !== null) state.sources.set(getKey(data.index), data.source);

  function update() {
    const source = state.sources.get(getKey(state.index));
    image.hidden = !source;
    if (source) image.src = source;
  }

  function handleUnhover() {
    clearTimeout(state.timer);
    state.index = null;
    update();
  }

  function handleHover({ points, event }) {
    handleUnhover();
    state.index = points[0].customdata;
    image.style.left = `${event.clientX}px`;
    image.style.top = `${event.clientY}px`;
    update();
    if (!state.sources.has(getKey(state.index))) {
      state.timer = setTimeout(() => setStateValue("hovered", state.index), REQUEST_DELAY_MILLISECONDS);
    }
  }

  // Streamlit replaces the chart's element whenever its key changes, so the handlers are attached on first use.
  function attachHandlers({ target }) {
    const chart = target.closest?.(".js-plotly-plot");
    if (!chart?.on) return handleUnhover();
    if (chart.previewHandler === handleHover) return;
    chart.on("plotly_hover", handleHover);
    chart.on("plotly_unhover", handleUnhover);
    chart.previewHandler = handleHover;
    state.chart = chart;
  }

  function detachHandlers() {
    document.removeEventListener("pointermove", attachHandlers, true);
    state.chart?.removeListener?.("plotly_hover", handleHover);
    state.chart?.removeListener?.("plotly_unhover", handleUnhover);
  }

  state.detachHandlers?.();
  state.detachHandlers = detachHandlers;
  document.addEventListener("pointermove", attachHandlers, true);
  update();
  return detachHandlers;
}
