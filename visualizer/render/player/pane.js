// One episode on the page: its board, agents, chart and metrics.

class Pane {
  static TALLEST_BOARD = 460;
  static MARGIN = 6;
  static MOST_IN_LEGEND = 12;

  constructor(episode, scene, handlers) {
    const { agents, frames, label } = episode;
    this.episode = episode;
    this.root = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    this.chart = new Chart(this.part(".chart"), linesOf(episode, "return"), Chart.rangeOf(scene, "return"), handlers.onSeek);
    this.events = new EventRows(this.part(".events"), episode, eventInfos(scene), handlers);
    this.series = new SeriesPlots(this.part(".series"), episode, scene, handlers);
    this.inspector = new Inspector(this.part(".inspector"), episode);
    this.part(".label span").textContent = label;
    for (const card of this.root.querySelectorAll(".card")) card.dataset.label = label;
    this.part(".stage").hidden = !frames.segments.length;
    this.part(".no-picture").hidden = frames.segments.length > 0;
    this.part(".own-colors").hidden = !frames.segments.length || agents.every(({ color }) => color);
    this.part(".team").hidden = agents.length < 2;
    this.rows = agents.map((agent) => this.addAgent(agent, handlers.onChoose));
    this.tags = agents.map((agent) => this.addTag(agent, handlers.onChoose));
    for (const legend of this.root.querySelectorAll(".legend")) legend.append(...Pane.legend(agents));
    this.showDifferences();
    this.part(".agents").addEventListener("scroll", () => this.countHidden());
    this.part(".metrics h3").textContent = `The whole episode, after all ${episode.steps} steps`;
    const social = Object.entries(episode.metrics).map(([name, value]) => [name.replace("_", " "), value]);
    const numbers = [...episode.kpis, ...social].filter(([, value]) => value !== null);
    this.part(".metrics").hidden = !numbers.length;
    const total = agents.reduce((sum, { returns }) => sum + returns.at(-1), 0);
    const returns = total && agents.length > 1 ? [["all returns", total]] : agents.slice(0, 2).map(({ name, returns }) => [name, returns.at(-1)]);
    const leading = [...returns, ...episode.kpis.slice(0, 3)].map(([name, value]) => `${name} ${formatNumber(value)}`);
    this.part(".totals").textContent = `At the end: ${leading.join(" · ")}`;
    for (const [name, value] of numbers) {
      this.part(".metrics dl").append(element("div", "", ...factCells([[name, formatNumber(value)]])));
    }
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  addAgent(agent, onChoose) {
    const labels = element("span", "who", element("span", "name", agent.name), " ", element("span", "policy", agent.policy));
    const row = element("button", "agent", swatch(agent), labels, element("span", "return"));
    row.addEventListener("click", () => onChoose(agent.name));
    this.part(".agents").append(row);
    return row;
  }

  // A tag lies on the agent's place in the picture.
  addTag(agent, onChoose) {
    const tag = button("tag", "", `Choose ${agent.name}`, () => onChoose(agent.name));
    tag.append(element("span", "", this.episode.agents.length > 1 ? agent.shortName : ""));
    tag.tabIndex = -1;
    this.part(".picture").append(tag);
    return tag;
  }

  static legend(agents) {
    if (agents.length < 2) return [];
    return agents.slice(0, Pane.MOST_IN_LEGEND).map(({ name, line }) => {
      const sample = element("i");
      sample.style.borderTop = `2px ${["solid", "dashed", "dotted"][Math.min(line.kind, 2)]} ${lineColor(line.color)}`;
      return element("span", "", sample, name);
    }).concat(agents.length > Pane.MOST_IN_LEGEND ? ["The thick line is the chosen agent."] : []);
  }

  showDifferences() {
    const { differences } = this.episode;
    this.part(".differences").hidden = !differences.length;
    this.part(".differences summary").textContent = `All ${differences.length} differences`;
    this.part(".differences").append(...differences.map((text) => element("p", "", text)));
  }

  choose(name) {
    const { agents } = this.episode;
    this.agent = agents.find((agent) => agent.name === name) ?? agents[0];
    this.rows.forEach((row, index) => row.setAttribute("aria-pressed", agents[index] === this.agent));
    this.inspector.choose(this.agent);
    this.layOut();
    // scrollIntoView would move the whole page too.
    const [list, row] = [this.part(".agents"), this.rows[agents.indexOf(this.agent)]];
    const lowest = row ? row.offsetTop + row.offsetHeight - list.clientHeight : 0;
    list.scrollTop = Math.max(Math.min(list.scrollTop, row?.offsetTop ?? 0), lowest);
    this.countHidden();
  }

  plot(names) {
    this.part(".series").hidden = !names;
    this.series.pick(names ?? []);
  }

  countHidden() {
    const { scrollTop, clientHeight } = this.part(".agents");
    const middles = this.rows.map((row) => row.offsetTop + row.offsetHeight / 2 - scrollTop);
    const counts = { above: middles.filter((y) => y < 0).length, below: middles.filter((y) => y > clientHeight).length };
    const hidden = Object.entries(counts).filter(([, count]) => count);
    this.part(".more").textContent = hidden.map(([side, count]) => `${count} more ${side}`).join(", ");
  }

  // All pictures share one scale. A whole number of screen pixels for each cell keeps them crisp.
  layOut() {
    const { segments } = this.episode.frames;
    if (segments.length) {
      const [width, height] = [1, 0].map((side) => segments.reduce((most, { shape }) => Math.max(most, shape[side]), 0));
      // The marks below the board should be in view too. A notebook's frame grows with the page.
      const tallest = notebookFrame ? Pane.TALLEST_BOARD : Math.min(Math.max(innerHeight - 400, 260), Pane.TALLEST_BOARD);
      const room = Math.min((this.part(".stage").clientWidth - 2 * Pane.MARGIN) / width, tallest / height);
      this.scale = room < 2 ? room : Math.floor(room * devicePixelRatio) / devicePixelRatio;
      this.part(".board").classList.toggle("smooth", room < 2);
      this.part(".stage").style.minHeight = `${height * this.scale + 26}px`;
      this.sizeBoard();
    }
    this.chart.draw(this.agent);
    this.events.draw(this.agent, this.chart);
    this.series.draw(this.agent);
    this.countHidden();
  }

  sizeBoard() {
    const board = this.part(".board");
    Object.assign(board.style, { width: `${board.width * this.scale}px`, height: `${board.height * this.scale}px` });
  }

  async show(cursor) {
    const { episode } = this;
    const time = Math.min(cursor, episode.steps);
    const [frame] = await Promise.all([episode.frames.image(time), this.inspector.show(time)]);
    if (frame) {
      paint(this.part(".board"), frame);
      this.sizeBoard();
    }
    this.showRing(this.agent?.places.get(time));
    this.showTags(time);
    this.events.show(time);
    this.chart.moveCursor(cursor);
    this.series.show(cursor);
    const returns = episode.agents.map((agent) => agent.returns[time]);
    returns.forEach((value, index) => (this.rows[index].lastChild.textContent = formatNumber(value)));
    this.part(".team b").textContent = formatNumber(returns.reduce((sum, value) => sum + value, 0));
    const hasEnded = cursor >= episode.steps && episode.steps < this.chart.range.steps;
    this.part(".ended").textContent = hasEnded ? `ended at step ${episode.steps}` : "";
    this.root.classList.toggle("has-ended", hasEnded);
  }

  showTags(time) {
    this.episode.agents.forEach(({ places, facings }, index) => {
      const [tag, place, way] = [this.tags[index], places.get(time), facings.get(time)];
      tag.hidden = !place;
      if (!place) return;
      const size = `${way === undefined ? Math.max(this.scale, 22) : this.scale}px`;
      Object.assign(tag.style, { left: `${100 * place[0]}%`, top: `${100 * place[1]}%`, width: size, height: size });
      tag.dataset.facing = way ?? "";
      tag.style.setProperty("--turn", `${90 * (way ?? 0)}deg`);
    });
  }

  showRing(place) {
    const ring = this.part(".ring");
    ring.hidden = !place;
    if (!place) return;
    const width = `${Math.max(1.9 * this.scale, 26)}px`;
    Object.assign(ring.style, { left: `${100 * place[0]}%`, top: `${100 * place[1]}%`, width, height: width });
  }
}
