// The timeline that the panes share, and its controls.

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16];
const STEPS_PER_SECOND = 10;
const OWN_KEYS = { BUTTON: /^ $/, SUMMARY: /^ $/, SELECT: /^Arrow(Up|Down)$/, INPUT: /^(Arrow.*|Home|End)$/ };
const byId = (id) => document.getElementById(id);

class Player {
  constructor() {
    Object.assign(this, { root: byId("player"), panes: [], time: 0, steps: 0, playing: false });
    this.scenes = [...document.querySelectorAll("script[data-episode]")];
    byId("episode").append(...this.scenes.map((scene, index) => new Option(`Episode ${scene.dataset.episode}`, index)));
    byId("speed").append(...SPEEDS.map((speed) => new Option(`${speed}×`, speed, false, speed === 1)));
    this.root.classList.toggle("in-notebook", Boolean(notebookFrame));
    this.found = new FoundList(this.scenes, (entry) => this.goTo(entry));
    this.listen();
    if (this.found.entries.length && !address.read().episode) this.found.open(0);
    else this.followAddress();
  }

  goTo({ scene, agent, start }) {
    this.setPlaying(false);
    Object.assign(this, { time: start, chosen: agent || this.chosen });
    if (scene === this.scene && scene === this.wanted) this.choose(this.chosen);
    else this.open(scene);
  }

  followAddress() {
    const { episode, step, agent, plots } = address.read();
    if (plots !== undefined) Object.assign(this, { wantsPlots: true, picked: plots ? plots.split("\n") : undefined });
    Object.assign(this, { time: Math.floor(Number(step)) || 0, chosen: agent });
    address.pending = null;
    this.open(Math.max(this.scenes.findIndex((scene) => scene.dataset.episode === episode), 0));
  }

  listen() {
    byId("play").addEventListener("click", () => this.setPlaying(!this.playing));
    byId("back").addEventListener("click", () => this.stepBy(-1));
    byId("forward").addEventListener("click", () => this.stepBy(1));
    byId("scrubber").addEventListener("input", (event) => this.seek(Number(event.target.value)));
    byId("episode").addEventListener("change", (event) => this.open(Number(event.target.value)));
    byId("theme").addEventListener("click", () => this.setTheme(!isDark()));
    byId("plots").addEventListener("click", () => this.plot(this.picked, !this.wantsPlots));
    document.addEventListener("keydown", (event) => this.onKey(event));
    addEventListener("hashchange", () => this.followAddress());
    // A control that was clicked loses the focus, so that the player's keys keep working.
    this.root.addEventListener("click", (event) => event.detail && event.target.closest("button, input, summary")?.blur());
    this.root.addEventListener("pointerdown", (event) => (this.clickedMenu = event.target.closest("select")));
    this.root.addEventListener("focusout", (event) => event.target === this.clickedMenu && (this.clickedMenu = null));
    addEventListener("resize", () => this.layOut());
    const preference = matchMedia("(prefers-color-scheme: dark)");
    preference.addEventListener("change", () => this.setTheme(preference.matches));
    const notebookIsLight = notebookFrame?.ownerDocument.body.dataset.jpThemeLight;
    this.setTheme(notebookIsLight ? notebookIsLight === "false" : preference.matches);
    new ResizeObserver(() => this.fitFrame()).observe(this.root);
  }

  onKey(event) {
    const stride = event.shiftKey ? 10 : 1;
    const command = {
      " ": () => this.setPlaying(!this.playing),
      ArrowLeft: () => this.stepBy(-stride),
      ArrowRight: () => this.stepBy(stride),
      Home: () => this.stepBy(-this.steps),
      End: () => this.stepBy(this.steps),
      ArrowUp: () => this.chooseNext(-1),
      ArrowDown: () => this.chooseNext(1),
      n: () => this.goToEvent(1),
      p: () => this.goToEvent(-1),
      j: () => this.found.move(1),
      k: () => this.found.move(-1),
      "[": () => this.nudge("episode", -1),
      "]": () => this.nudge("episode", 1),
      "-": () => this.nudge("speed", -1),
      "+": () => this.nudge("speed", 1),
      "=": () => this.nudge("speed", 1),
    }[event.key];
    // AltGr, which some keyboards need for brackets, counts as Ctrl and Alt together.
    if (!command || event.metaKey || event.ctrlKey !== event.altKey) return passToNotebook(event);
    const { target } = event;
    if (!event.shiftKey && target !== this.clickedMenu && OWN_KEYS[target.tagName]?.test(event.key)) return;
    // Firefox would change a menu's choice although the key is taken.
    if (target.tagName === "SELECT") target.blur();
    event.preventDefault();
    command();
  }

  nudge(id, by) {
    const select = byId(id);
    if (!select.options[select.selectedIndex + by]) return;
    select.selectedIndex += by;
    select.dispatchEvent(new Event("change"));
  }

  async open(index) {
    byId("episode").value = this.wanted = index;
    this.found.follow(index);
    const episodes = await Promise.all(JSON.parse(this.scenes[index].textContent).map(loadEpisode));
    if (this.wanted !== index) return;
    const handlers = { onSeek: (time) => this.seek(time), onChoose: (name) => this.choose(name) };
    handlers.onPick = (names) => this.plot(names, true);
    for (const pane of this.panes) pane.root.remove();
    this.panes = episodes.map((episode) => new Pane(episode, episodes, handlers));
    byId("transport").after(...this.panes.map((pane) => pane.root));
    this.root.classList.toggle("compare", episodes.length > 1);
    const [{ label, sharedLabel, seed }] = episodes;
    document.title = episodes.length > 1 ? sharedLabel || "Side by side" : `${label} · seed ${seed}`;
    byId("title").textContent = document.title;
    this.steps = Math.max(...episodes.map(({ steps }) => steps));
    byId("scrubber").max = byId("steps").textContent = this.steps;
    this.scene = index;
    this.root.classList.toggle("no-board", episodes.every(({ frames }) => !frames.segments.length));
    this.plot(this.picked, this.wantsPlots);
  }

  // The plots show on request, and always in place of a picture that is missing.
  plot(picked, wantsPlots) {
    Object.assign(this, { picked, wantsPlots });
    const episodes = this.panes.map(({ episode }) => episode);
    const lacksPicture = episodes.some(({ frames }) => !frames.segments.length);
    byId("plots").hidden = lacksPicture;
    byId("plots").setAttribute("aria-pressed", Boolean(wantsPlots));
    for (const pane of this.panes) pane.plot(wantsPlots || lacksPicture ? (picked ?? episodes[0].suggested) : null);
    this.choose(this.chosen);
  }

  goToEvent(direction) {
    const marks = this.panes.flatMap(({ events }) => events.own).sort((first, second) => first.time - second.time);
    this.setPlaying(false);
    this.panes[0].events.goTo(marks.map(({ time }) => ({ time })), direction);
  }

  choose(name) {
    for (const pane of this.panes) pane.choose(name);
    this.chosen = name;
    this.seek(this.time);
  }

  chooseNext(by) {
    const names = [...new Set(this.panes.flatMap(({ episode }) => episode.agents.map(({ name }) => name)))];
    this.choose(names.at((Math.max(names.indexOf(this.chosen), 0) + by) % names.length));
  }

  stepBy(steps) {
    this.setPlaying(false);
    this.seek(this.time + steps);
  }

  // Drawing may have to wait for a segment. Seeks that come meanwhile are folded into one.
  async seek(time) {
    byId("scrubber").value = this.time = Math.min(Math.max(time, 0), this.steps);
    this.isStale = true;
    for (const { events } of this.panes) events.time = this.time;
    if (!this.panes.length || this.wanted !== this.scene) return;
    const agent = this.chosen ?? this.panes[0].agent?.name ?? "";
    const plots = this.wantsPlots ? { plots: this.picked?.join("\n") ?? "" } : {};
    address.write({ episode: this.scenes[this.scene].dataset.episode, step: this.time, agent, ...plots });
    if (this.isDrawing) return;
    this.isDrawing = true;
    while (this.isStale) {
      const { time: drawn, scene } = this;
      this.isStale = false;
      await Promise.all(this.panes.map((pane) => pane.show(drawn)));
      byId("step").textContent = drawn;
      Object.assign(this.root.dataset, { step: drawn, scene });
    }
    this.isDrawing = false;
  }

  setPlaying(playing) {
    this.playing = playing;
    byId("play").setAttribute("aria-pressed", playing);
    cancelAnimationFrame(this.animation);
    if (!playing) return;
    if (this.time === this.steps) this.seek(0);
    let last = performance.now();
    let due = 0;
    const tick = (now) => {
      due += (Math.min(Math.max(now - last, 0), 250) / 1000) * STEPS_PER_SECOND * byId("speed").value;
      last = now;
      if (due >= 1) this.seek(this.time + Math.floor(due));
      due %= 1;
      if (this.time === this.steps) this.setPlaying(false);
      else this.animation = requestAnimationFrame(tick);
    };
    this.animation = requestAnimationFrame(tick);
  }

  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    this.layOut();
  }

  layOut() {
    this.root.style.setProperty("--below-transport", `${byId("transport").offsetHeight}px`);
    for (const pane of this.panes) pane.layOut();
  }

  // In a notebook, the page sets the height of the iframe around it.
  fitFrame() {
    const height = `${Math.ceil(this.root.getBoundingClientRect().height)}px`;
    requestAnimationFrame(() => {
      if (notebookFrame) notebookFrame.style.height = height;
      this.layOut();
    });
  }
}

new Player();
