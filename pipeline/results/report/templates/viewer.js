const byId = (id) => document.getElementById(id);
const slider = byId("slider"), overlay = byId("overlay");
const showOverlay = () => document.body.classList.toggle("plain", !overlay.checked);

function show(place) {
  slider.value = place; // the slider clamps it
  const slice = slices[slider.value], [grey, marks] = byId("axial").querySelectorAll("img");
  grey.src = slice.grey;
  marks.src = slice.overlay;
  byId("position").textContent = `Slice ${slice.index + 1} of ${count} · ${slice.share.toFixed(1)}% involved`;
  byId("level").style.top = `${(100 * (slice.index + 0.5)) / count}%`;
}

function step(event, by) {
  event.preventDefault();
  show(slider.valueAsNumber + by);
}

overlay.addEventListener("change", showOverlay);
showOverlay();
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const by = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
  if (by && slider) step(event, by);
  if (event.key.toLowerCase() === "o") overlay.click();
});

if (slider) {
  slider.addEventListener("input", () => show(slider.value));
  byId("axial").addEventListener("wheel", (event) => step(event, Math.sign(event.deltaY)), { passive: false });
  byId("levels").addEventListener("click", (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const level = ((event.clientY - box.top) / box.height) * count - 0.5;
    const distances = slices.map((slice) => Math.abs(slice.index - level));
    show(distances.indexOf(Math.min(...distances)));
  });
  show(slider.value);
}
