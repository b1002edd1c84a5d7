
// Shows the figures under the pointer. They are read off the paths, so the page holds its data only once.
const readout = Object.assign(document.createElement("div"), { id: "readout", hidden: true });
document.body.append(readout);

const rounded = (value) => Number(value.toPrecision(3));
function shown(value, unit) {
  if (unit === "s" && value && value < 1) return `${rounded(value * 1000)} ms`;
  if (unit.startsWith("B")) {
    const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
    return `${rounded(value / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
  }
  const figure = value < 100 ? rounded(value) : Math.round(value);
  return `${figure.toLocaleString("en")} ${unit === "clock" ? "s" : unit}`.trim();
}

// The height of a path at x; null in a gap.
function heightAt(path, x) {
  path.pieces ??= path.getAttribute("d").split("M").slice(1).map((piece) => piece.split(" ").map((point) => point.split(",").map(Number)));
  const reach = path.classList.contains("dots") ? 15 : 4;
  const points = path.pieces.filter((piece) => piece[0][0] - reach <= x && x <= piece.at(-1)[0] + reach).flat();
  return points.length ? points.reduce((a, b) => (Math.abs(b[0] - x) < Math.abs(a[0] - x) ? b : a))[1] : null;
}

function show(chart, plot, event) {
  const { top, unit, end, across } = chart.dataset;
  const box = plot.getBoundingClientRect();
  const share = Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  for (const cursor of chart.closest("section").querySelectorAll(".cursor")) {
    cursor.hidden = false;
    cursor.style.left = `${share * 100}%`;
  }
  const line = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });
  readout.replaceChildren(line("label", shown(across ? share * end : Math.round(share * end), across)));
  for (const path of chart.querySelectorAll(across === "clock" ? ".trace" : ".trace.dots")) {
    const height = heightAt(path, share * 1000);
    if (height === null && across !== "clock") continue;
    const figure = height === null ? "no reading" : shown((height * top) / 1000, unit);
    readout.append(line(path.getAttribute("class").replace("trace", "key"), `${path.dataset.label}: ${figure}`));
  }
  readout.hidden = false;
  const fits = event.clientX + readout.offsetWidth + 24 < innerWidth;
  readout.style.left = `${Math.max(0, fits ? event.clientX + 14 : event.clientX - readout.offsetWidth - 14)}px`;
  readout.style.top = `${Math.min(event.clientY + 14, innerHeight - readout.offsetHeight - 4)}px`;
}

for (const chart of document.querySelectorAll(".chart")) {
  const plot = chart.querySelector(".plot");
  plot.append(Object.assign(document.createElement("div"), { className: "cursor", hidden: true }));
  plot.onpointermove = plot.onpointerdown = (event) => show(chart, plot, event);
  plot.onpointerleave = () => document.querySelectorAll(".cursor, #readout").forEach((part) => (part.hidden = true));
}
