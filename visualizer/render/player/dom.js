// Small helpers. All text goes in through textContent, so that it stays text.

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, text, label, onClick) {
  const made = element("button", className, text);
  made.title = made.ariaLabel = label;
  made.addEventListener("click", onClick);
  return made;
}

// The terms and values of a description list. Each fact is a name, a value and the value's class.
function factCells(facts) {
  return facts.flatMap(([name, value, kind = ""]) => [element("dt", "", name), element("dd", kind, value)]);
}

// A square shows the agent's colour in the picture. A dash shows only the colour of its chart line.
function swatch(agent) {
  const made = element("i", agent.color ? "swatch" : "dash");
  made.style.background = `rgb(${agent.color ?? agent.line.color})`;
  return made;
}

// Lines of one colour differ in their dashes.
function assignLines(agents) {
  const seen = new Map();
  agents.forEach((agent) => {
    const color = agent.color ?? agent.lineColor;
    const earlier = seen.get(String(color)) ?? 0;
    seen.set(String(color), earlier + 1);
    agent.line = { color, kind: earlier % 4, dashes: [[], [7, 4], [2, 3], [9, 3, 2, 3]][earlier % 4] };
  });
}

function formatNumber(value) {
  if (value === null || value === undefined) return "–";
  if (!Number.isFinite(value)) return String(value);
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 1e-9 && size < 1e-3)) return value.toExponential(2);
  return String(Number(value.toFixed(size < 1 ? 3 : size < 100 ? 2 : 1)));
}

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

// The agent's colour, pulled towards the middle if it would vanish on the card.
function lineColor(rgb) {
  const brightness = (0.3 * rgb[0] + 0.59 * rgb[1] + 0.11 * rgb[2]) / 255;
  const lighten = isDark() ? Math.max(0, 0.45 - brightness) : 0;
  const darken = isDark() ? 0 : Math.max(0, brightness - 0.62);
  return `rgb(${rgb.map((part) => (part + (255 - part) * lighten) * (1 - darken))})`;
}

function paint(canvas, image) {
  if (canvas.width !== image.width || canvas.height !== image.height) {
    [canvas.width, canvas.height] = [image.width, image.height];
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Replaces an element's children. The focus goes to the control with the same label, or in the same place.
function replaceKeepingFocus(root, children) {
  const controls = () => [...root.querySelectorAll("button:not(.mark), select, input")];
  const [place, label] = [controls().indexOf(document.activeElement), document.activeElement?.ariaLabel];
  root.replaceChildren(...children);
  if (place < 0) return;
  const now = controls();
  const same = now[place]?.ariaLabel === label ? now[place] : now.find((each) => each.ariaLabel === label);
  (same ?? now[place] ?? now.at(-1))?.focus({ preventScroll: true });
}
