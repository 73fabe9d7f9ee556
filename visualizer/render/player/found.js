// The list of what a search has found. Each entry leads to a step of a scene.

class FoundList {
  constructor(scenes, onOpen) {
    this.entries = scenes.flatMap((script, scene) => JSON.parse(script.dataset.found ?? "[]").map((entry) => ({ ...entry, scene })));
    Object.assign(this, { onOpen, index: -1, root: document.getElementById("found") });
    this.root.hidden = document.getElementById("found-keys").hidden = !this.entries.length;
    this.buttons = this.entries.map(({ text }, index) => button("small", text, text, () => this.open(index)));
    this.root.querySelector(".entries").append(...this.buttons);
    this.root.querySelector(".onward").addEventListener("click", () => this.move(1));
    // The page around the player may lead to an entry.
    addEventListener("message", ({ source, data }) => source === parent && this.entries[data?.found] && this.open(data.found));
    this.root.querySelector("h3 span").textContent = `What was found (${this.entries.length} shown)`;
  }

  move(by) {
    if (this.entries.length) this.open((Math.max(this.index + by, -1) + this.entries.length) % this.entries.length);
  }

  open(index) {
    this.mark(index);
    const [chosen, list] = [this.buttons[index], this.root.querySelector(".entries")];
    list.scrollTop = chosen.offsetTop - list.offsetTop - chosen.offsetHeight;
    this.onOpen(this.entries[index]);
  }

  // The mark leaves its entry when the user goes to another episode.
  follow(scene) {
    if (this.entries[this.index]?.scene !== scene) this.mark(this.entries.findIndex((entry) => entry.scene === scene));
  }

  mark(index) {
    this.index = index;
    this.buttons.forEach((each, place) => each.setAttribute("aria-pressed", place === index));
    const command = this.root.querySelector("code");
    command.textContent = this.entries[index]?.command ?? "";
    command.hidden = !command.textContent;
    // The table lies on its side, since the page has more width than height to spare.
    const [header = [], ...rows] = this.entries[index]?.table ?? [];
    const lines = header.map((name, column) => element("tr", "", element("th", "", name), ...rows.map((row) => element("td", "", row[column]))));
    this.root.querySelector("table").replaceChildren(...lines);
  }
}
