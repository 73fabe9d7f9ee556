// The page on which a person plays a seat. The server holds the game, so a reload loses nothing.

const KEY_LABELS = { " ": "Space", ArrowUp: "↑", ArrowRight: "→", ArrowDown: "↓", ArrowLeft: "←" };
const part = (selector) => document.querySelector(selector);

class HandPlay {
  constructor() {
    this.state = { version: 0 };
    this.sliderValues = new Map(); // They keep their places from one turn to the next.
    document.documentElement.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    for (const command of ["back", "next", "finish"]) part(`#${command}`).addEventListener("click", () => this.send(() => ({ command })));
    part("#hint").addEventListener("click", () => this.advise());
    part("#runs").addEventListener("change", () => this.keepPace());
    document.addEventListener("click", (event) => event.detail && event.target.closest("button, #runs")?.blur());
    document.addEventListener("keydown", (event) => this.onKey(event));
    this.send(() => ({}));
    this.awaitEnd();
  }

  // The command may end while the page has nothing to say, as at Ctrl-C.
  async awaitEnd() {
    let state = {};
    while (!state.phase) state = await this.request({ awaitsEnd: true }).catch(() => ({ phase: "lost" }));
    await this.show(state);
  }

  // A command is made when it is sent, because an arrow's action depends on the latest state.
  // One that comes while another is under way waits for it.
  async send(make) {
    if (this.isBusy) return void (this.waiting = make);
    const message = make();
    if (!message) return;
    clearTimeout(this.timer);
    this.isBusy = true;
    this.isMoving = message.command === "play";
    if (message.command !== "preview") this.played = message.text;
    this.sentAt = performance.now();
    const { version } = this.state;
    try {
      let state = await this.request({ ...message, version });
      while (state.version === version) state = await this.request({ version });
      await this.show(state);
    } catch {
      await this.show({ phase: "lost" });
    }
    this.isBusy = false;
    const { waiting } = this;
    this.waiting = null;
    this.keepPace();
    if (waiting) this.send(waiting);
    else this.preview(this.pointedAt);
  }

  async request(message) {
    const response = await fetch(location.pathname, { method: "POST", body: JSON.stringify(message) });
    return response.json();
  }

  keepPace() {
    clearTimeout(this.timer);
    if (!(this.state.canRun && part("#runs").checked && this.hasMoved)) return;
    const due = this.sentAt + 1000 / this.state.fps - performance.now();
    this.timer = setTimeout(() => this.isBusy || this.send(() => ({ command: "idle" })), due);
  }

  play(numbersOf) {
    this.hasMoved = true;
    this.send(() => {
      const numbers = this.state.phase === "turn" && numbersOf();
      return numbers && { command: "play", numbers, text: this.nameOf(numbers) };
    });
  }

  nameOf(numbers) {
    return this.state.buttons.find(({ number }) => number === numbers[0])?.name ?? numbers.join(", ");
  }

  // The second click of a double click, or one that comes before the answer, is no move.
  click(event, numbersOf) {
    if (event.detail < 2 && !(this.isBusy && this.isMoving)) this.play(numbersOf);
  }

  // It shows the board after a move, or with no move the board as it is.
  preview(number) {
    const { previews, frame, buttons } = this.state;
    this.pointedAt = number;
    if (!(frame && previews)) return;
    const isWanted = buttons.some((each) => each.number === number);
    part(".board").src = (isWanted && previews[number]) || frame;
    part("#previewed").textContent = isWanted && previews[number] ? `If you play ${this.nameOf([number])}` : "";
    if (isWanted && !(number in previews) && !this.isBusy) this.send(() => ({ command: "preview", numbers: [number] }));
  }

  onKey(event) {
    const key = event.key.length > 1 ? event.key : event.key.toLowerCase();
    const isPress = event.target.tagName === "BUTTON" && [" ", "Enter"].includes(key);
    if (event.ctrlKey || event.metaKey || event.altKey || isPress) return;
    const command = { h: "#hint", u: "#back", n: "#next", Enter: "#submit" }[key];
    const find = () => this.state.buttons?.find((each) => each.key === key);
    if (command && part(command) && !part(command).hidden) part(command).click();
    else if (find() && !event.target.matches(".typed")) this.play(() => find() && [find().number]);
    else return;
    event.preventDefault();
  }

  async show(state) {
    if (this.hasEnded) return;
    this.hasEnded = !["turn", "over"].includes(state.phase);
    const isSameTurn = state.previews && ["step", "episode", "agent"].every((key) => state[key] === this.state[key]);
    if (state.runs !== undefined && !this.hasPace) [part("#runs").checked, this.hasPace] = [state.runs, true];
    if (state.phase !== "turn" || state.step < this.state.step) this.hasMoved = false;
    this.state = state;
    const isOpen = ["turn", "over"].includes(state.phase);
    part("#status").textContent = {
      turn: `Your turn, as ${state.agent}`,
      over: `The episode is over. ${state.outcome}`,
      finished: "What you played is saved. You can close this tab.",
      stopped: "The command stopped with an error, which its terminal shows. Your moves up to then are saved.",
      unsaved: "The command has ended, and this game is not saved. Its terminal says why.",
      lost: "The command has ended, or cannot be reached. If it still runs, reload this page.",
    }[state.phase];
    part(".commands").hidden = !isOpen;
    part("#notice").textContent = state.notice ?? "";
    part("#played").textContent = this.played && !state.notice ? `You played ${this.played}.` : "";
    part("#previewed").textContent = "";
    if (!isSameTurn) part("#advice").textContent = "";
    part("#hint").disabled = !state.advice;
    part("#back").disabled = !state.canTakeBack;
    part("#next").hidden = state.phase !== "over" || state.isLast;
    part("#pace").hidden = !state.canRun;
    part("#pace span").textContent = `Run at ${state.fps} steps a second after a move`;
    if (!isSameTurn) this.showChoices(state);
    if (isOpen) await Promise.all([this.showBoard(state), this.showSeat(state)]);
    Object.assign(part("#player").dataset, { phase: state.phase, step: state.step ?? "", episode: state.episode ?? "" });
  }

  async showBoard({ title, episode, seed, step, frame, agents, agent }) {
    document.title = part("#title").textContent = title;
    part("#moment").textContent = `episode ${episode} · seed ${seed} · step ${step}`;
    assignLines(agents);
    const rows = agents.map((each) => {
      const isOurs = each.name === agent || each.policy.endsWith("human");
      const who = element("span", "who", element("span", "name", each.name), " ", element("span", "policy", isOurs ? "you" : each.policy));
      const row = element("div", "agent", swatch(each), who, element("span", "return", each.return));
      row.ariaPressed = each.name === agent;
      return row;
    });
    part(".agents").replaceChildren(...rows);
    part(".stage").hidden = !frame;
    if (!frame) return;
    const [board, ring] = [part(".board"), part(".ring")];
    // The size comes from a copy, because a preview may replace the board before it is decoded.
    const image = new Image();
    board.src = image.src = frame;
    await image.decode();
    const scale = Math.min((part(".stage").clientWidth - 24) / image.width, Math.max(innerHeight - 300, 240) / image.height);
    board.style.width = `${image.width * (scale < 2 ? scale : Math.floor(scale))}px`;
    board.classList.toggle("smooth", scale < 2);
    const place = agents.find(({ name }) => name === agent)?.place;
    const size = `${Math.max(1.9 * scale, 26)}px`;
    ring.hidden = !place;
    if (place) Object.assign(ring.style, { left: `${100 * place[0]}%`, top: `${100 * place[1]}%`, width: size, height: size });
  }

  async showSeat({ agent, view, facts, numbers, grids }) {
    part(".inspector").hidden = !facts;
    if (!facts) return;
    part(".inspector h3").textContent = agent;
    part(".view").hidden = !view;
    if (view) part(".view").src = view;
    part(".facts").replaceChildren(...factCells(facts));
    part(".observed").hidden = !numbers.length;
    part(".observation").replaceChildren(...numbers.map((pair) => element("div", "", ...factCells([pair]))));
    const loaded = grids.map((grid) => ({ ...grid, arrays: new ArraySequence(grid.segments) }));
    await new Grids(part(".grids"), { grids: loaded }).show(0);
  }

  showChoices({ buttons = [], sliders = [] }) {
    // Controls that stay the same are kept, so that a click or a drag is not cut off by a step.
    const outline = JSON.stringify([buttons.map(({ number, key }) => [number, key]), sliders]);
    for (const each of document.querySelectorAll(".choices small")) each.textContent = "";
    part(".advised")?.classList.remove("advised");
    this.pointedAt = undefined;
    if (outline === this.outline) return;
    this.outline = outline;
    const made = buttons.map(({ number, name, key }) => {
      const choice = button("", name, name, (event) => this.click(event, () => [number]));
      choice.append(element("small"), key && key !== name ? element("kbd", "", KEY_LABELS[key] ?? key.toUpperCase()) : "");
      // A button that appears under a resting pointer must not hide the move that was just made.
      for (const kind of ["pointermove", "focus"]) choice.addEventListener(kind, () => this.isRefocusing || this.preview(number));
      for (const kind of ["pointerleave", "blur"]) choice.addEventListener(kind, () => this.preview());
      return choice;
    });
    if (sliders.length) {
      const submit = button("", "Play", "Play", (event) => this.click(event, () => this.typedNumbers(sliders)));
      Object.assign(submit, { id: "submit" }).append(element("kbd", "", "Enter"));
      made.push(...sliders.map((each) => this.slider(each)), submit);
    }
    this.isRefocusing = true;
    replaceKeepingFocus(part(".choices"), made);
    this.isRefocusing = false;
  }

  static rangeText({ low, high, isWhole }) {
    const [from, to] = [low, high].map((end) => (end === null ? null : Number(end.toPrecision(7))));
    const ends = from === null ? (to === null ? "" : ` up to ${to}`) : ` from ${from}${to === null ? "" : ` to ${to}`}`;
    return `a ${isWhole ? "whole " : ""}number${ends}`;
  }

  // Gives the numbers in the fields, or says which one cannot be played and gives nothing.
  typedNumbers(sliders) {
    const texts = sliders.map(({ name }) => this.sliderValues.get(name).trim());
    const wrong = sliders.findIndex(({ low, high, isWhole }, index) => {
      const value = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(texts[index]) ? Number(texts[index]) : NaN;
      const isWithin = Math.fround(value) >= Math.fround(low ?? -Infinity) && Math.fround(value) <= Math.fround(high ?? Infinity);
      return !(isWithin && Number.isFinite(value) && (!isWhole || Number.isInteger(value)));
    });
    if (wrong < 0) return texts.map(Number);
    const hint = texts[wrong].includes(",") ? ", with a point for decimals" : "";
    part("#notice").textContent = `Nothing was played. For ${sliders[wrong].name}, give ${HandPlay.rangeText(sliders[wrong])}${hint}.`;
  }

  // Where a bound is infinite, the slider reaches 10 further, and the field takes any number.
  slider(bounds) {
    const { name, low, high, isWhole } = bounds;
    const min = low ?? Math.min(high ?? 0, 0) - 10;
    const max = high ?? Math.max(low ?? 0, 0) + 10;
    const value = this.sliderValues.get(name) ?? String(Math.min(Math.max(0, min), max));
    const range = Object.assign(element("input"), { type: "range", min, max, step: isWhole ? 1 : (max - min) / 200, ariaLabel: name });
    // A field of the type `number` would drop a comma without a word.
    const field = Object.assign(element("input", "typed"), { type: "text", ariaLabel: `${name} as a number` });
    range.value = field.value = value;
    this.sliderValues.set(name, value);
    for (const [changed, other] of [[range, field], [field, range]]) {
      changed.addEventListener("input", () => this.sliderValues.set(name, (other.value = changed.value)));
    }
    return element("div", "slider", element("span", "", name, element("span", "allowed", HandPlay.rangeText(bounds))), range, field);
  }

  advise() {
    const { advice, buttons } = this.state;
    this.hasMoved = false; // A running game pauses, so that the advice can be read.
    this.keepPace();
    buttons.forEach(({ number, chance }, index) => {
      const choice = part(".choices").children[index];
      choice.classList.toggle("advised", number === advice.numbers[0]);
      choice.querySelector("small").textContent = chance === null ? "" : `${Math.round(100 * chance)}%`;
    });
    document.querySelectorAll(".typed").forEach((field, index) => {
      const { low, high } = this.state.sliders[index];
      field.value = Math.min(Math.max(Number(formatNumber(advice.numbers[index])), low ?? -Infinity), high ?? Infinity);
      field.dispatchEvent(new Event("input"));
    });
    const chosen = buttons.find(({ number }) => number === advice.numbers[0])?.name ?? advice.numbers.map(formatNumber).join(", ");
    part("#advice").textContent = `The trained policy would most likely play ${chosen}.${advice.value ? ` Its value estimate is ${advice.value}.` : ""}`;
  }
}

new HandPlay();
