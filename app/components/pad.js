export default function ({ parentElement, setTriggerValue }) {
  const canvas = parentElement.querySelector("canvas");
  const context = canvas.getContext("2d");
  const clearCanvas = () => context.fillRect(0, 0, canvas.width, canvas.height);
  if (!canvas.dataset.ready) {
    canvas.dataset.ready = "true";
    Object.assign(context, {
      fillStyle: "white",
      strokeStyle: "black",
      lineWidth: 18,
      lineCap: "round",
      lineJoin: "round",
    });
    clearCanvas();
  }
  const toCanvasCoordinates = (event) => [
    (event.offsetX * canvas.width) / canvas.clientWidth,
    (event.offsetY * canvas.height) / canvas.clientHeight,
  ];
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    context.beginPath();
    context.moveTo(...toCanvasCoordinates(event));
    canvas.onpointermove(event);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    context.lineTo(...toCanvasCoordinates(event));
    context.stroke();
  };
  canvas.onpointerup = () => setTriggerValue("drawn", canvas.toDataURL("image/png").split(",")[1]);
  parentElement.querySelector("button").onclick = () => {
    clearCanvas();
    setTriggerValue("cleared", true);
  };
}
