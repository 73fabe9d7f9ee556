// One episode on the page: its board, agents, chart and metrics.

class Pane {
  static TALLEST_BOARD = 460;
  static MARGIN = 6;
  static MOST_BARS = 12;

  constructor(episode, range, { onSeek, onChoose }) {
    this.episode = episode;
    this.root = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    this.chart = new Chart(this.part(".chart"), episode, range, onSeek);
    this.part(".label").textContent = `${episode.label} · seed ${episode.seed}`;
    this.part(".board").hidden = !episode.frames.segments.length;
    this.part(".no-picture").hidden = episode.frames.segments.length > 0;
    this.rows = episode.agents.map((agent, index) => {
      agent.color ??= FALLBACK_COLORS[index % FALLBACK_COLORS.length];
      return this.addAgent(agent, onChoose);
    });
    for (const [name, value] of Object.entries(episode.metrics)) {
      const pair = [element("dt", "", name.replace("_", " ")), element("dd", "", formatNumber(value))];
      if (value !== null) this.part(".metrics").append(element("div", "", ...pair));
    }
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  addAgent(agent, onChoose) {
    const swatch = element("i", "swatch");
    swatch.style.background = `rgb(${agent.color})`;
    const labels = [element("span", "name", agent.name), element("span", "policy", agent.policy)];
    const row = element("button", "agent", swatch, ...labels, element("span", "return"));
    row.title = agent.name;
    row.addEventListener("click", () => onChoose(agent.name));
    this.part(".agents").append(row);
    return row;
  }

  choose(name) {
    const { agents } = this.episode;
    this.agent = agents.find((agent) => agent.name === name) ?? agents[0];
    this.rows.forEach((row, index) => row.setAttribute("aria-pressed", agents[index] === this.agent));
    this.part(".inspector").hidden = !this.agent;
    if (this.agent) {
      this.part(".inspector .swatch").style.background = `rgb(${this.agent.color})`;
      this.part(".inspector .name").textContent = this.agent.name;
      this.part(".inspector .policy").textContent = this.agent.policy && `policy ${this.agent.policy}`;
      this.part(".view").hidden = !this.agent.views.segments.length;
    }
    this.layOut();
  }

  // A whole number of screen pixels for each cell keeps the board crisp.
  layOut() {
    const segment = this.episode.frames.segments[0];
    if (segment) {
      const width = this.part(".stage").clientWidth - 2 * Pane.MARGIN;
      const room = Math.min(width / segment.width, Pane.TALLEST_BOARD / segment.height);
      const scale = room < 2 ? room : Math.floor(room * devicePixelRatio) / devicePixelRatio;
      const board = this.part(".board");
      board.classList.toggle("smooth", room < 2);
      Object.assign(board.style, { width: `${segment.width * scale}px`, height: `${segment.height * scale}px` });
    }
    this.chart.draw(this.agent);
  }

  async show(cursor) {
    const { agent, episode } = this;
    const time = Math.min(cursor, episode.steps);
    const row = agent ? agent.rowAt[time] : -1;
    const acted = row >= 0 && agent.actions[agent.action[row]] !== "";
    const [frame, view] = await Promise.all([episode.frames.image(time), acted && agent.views.image(row)]);
    if (frame) paint(this.part(".board"), frame);
    paint(this.part(".view"), view || new ImageData(1, 1));
    this.chart.moveCursor(cursor);
    episode.agents.forEach(({ returns }, index) => {
      this.rows[index].lastChild.textContent = formatNumber(returns[time]);
    });
    if (!agent) return;
    this.showFacts(row, time);
    this.showProbabilities(acted ? row : -1);
  }

  actionName(text) {
    const { actionNames, firstAction } = this.agent;
    return (/^-?\d+$/.test(text) && actionNames?.[text - firstAction]) || text;
  }

  showFacts(row, time) {
    const { agent } = this;
    const text = row < 0 ? "" : agent.actions[agent.action[row]];
    const rounded = text.replace(/-?\d+\.\d+(e[+-]?\d+)?/g, (number) => formatNumber(Number(number)));
    const facts = [
      ["action", this.actionName(rounded) || (time === this.episode.steps ? "ended" : "none")],
      ["reward", formatNumber(agent.reward[row])],
    ];
    if (agent.value.length) facts.push(["value", formatNumber(agent.value[row])]);
    const fixed = facts.length;
    for (const [key, values] of agent.infos) facts.push([key, formatNumber(values[row])]);
    const cells = facts.flatMap(([name, value], index) => [
      element("dt", "", name),
      element("dd", index < fixed ? name : "info", value),
    ]);
    this.part(".facts").replaceChildren(...cells);
  }

  // Each action's bar, in thousandths of the track and -1 if it has none, with its label.
  bars(row) {
    const { choices, probabilities, qValues } = this.agent;
    const inRow = (values) => Array.from({ length: choices }, (_, index) => values[row * choices + index]);
    if (!qValues.length) {
      return inRow(probabilities).map((share = -1) => ({ share, label: `${(share / 10).toFixed(1)}%` }));
    }
    const values = inRow(qValues);
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...values.filter(Number.isFinite)));
    return values.map((value) => ({
      share: Number.isFinite(value) ? 1000 - (950 * (high - value)) / (high - low || 1) : -1,
      label: `Q ${formatNumber(value)}`,
    }));
  }

  showProbabilities(row) {
    const { choices, actions, action } = this.agent;
    let options = this.bars(row).map((bar, index) => ({
      ...bar,
      text: String(index),
      taken: row >= 0 && String(index) === actions[action[row]],
    }));
    if (choices > Pane.MOST_BARS) {
      options = options.sort((a, b) => b.taken - a.taken || b.share - a.share).slice(0, Pane.MOST_BARS);
    }
    const bars = options.map(({ text, share, label, taken }) => {
      const fill = element("i", "fill");
      fill.style.width = `${Math.max(share, 0) / 10}%`;
      return element(
        "div",
        taken ? "probability taken" : "probability",
        element("span", "option", this.actionName(text)),
        element("span", "track", fill),
        element("span", "percent", share < 0 ? "–" : label),
      );
    });
    this.part(".probabilities").replaceChildren(...bars);
  }
}
