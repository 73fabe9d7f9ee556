// Shows the chosen agent: the step that led to this board, and separately the step that follows.

class Inspector {
  static MOST_BARS = 12;
  static SALIENCY_COLORS = [[255, 70, 200], [40, 220, 255]];

  constructor(root, episode) {
    Object.assign(this, { root, episode });
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  choose(agent) {
    this.agent = agent;
    this.root.hidden = !agent;
    if (!agent) return;
    const policy = element("small", "policy", agent.policy && `policy ${agent.policy}`);
    this.part("h3").replaceChildren(swatch(agent), element("span", "name", agent.name), policy);
    this.root.classList.toggle("has-saliency", Boolean(agent.saliency));
    this.part(".seen").hidden = !agent.views.segments.length;
    const count = agent.observationNames.length;
    this.part(".observed").hidden = !count;
    this.part(".observed summary").textContent = `It observes ${count} number${count > 1 ? "s" : ""}`;
    if (agent.importance.length) this.part(".observed summary").append(". The marked ones move its action.");
    const pairs = agent.observationNames.map((name) => element("div", "", ...factCells([[name, ""]])));
    this.part(".observation").replaceChildren(...pairs);
    this.part(".left-out").textContent = agent.leftOut.length ? `Not recorded: ${agent.leftOut.join("; ")}.` : "";
    this.grids = new Grids(this.part(".grids"), agent);
  }

  async show(time) {
    const { agent } = this;
    if (!agent) return;
    const [row, seen] = [actionAt(agent, time) ? agent.rowAt[time] : -1, observedRow(agent, time)];
    const [view, saliency] = await Promise.all([agent.views.image(seen), agent.saliency?.arrays.at(row), this.grids.show(seen)]);
    if (agent !== this.agent) return;
    paint(this.part(".view"), view || new ImageData(1, 1));
    paint(this.part(".saliency"), saliency ? Inspector.overlay(saliency, agent.saliency.ranges) : new ImageData(1, 1));
    this.showLast(time);
    const next = [["action", this.describeAction(time), "action"]];
    if (agent.value.length) next.push(["value", formatNumber(Number.isNaN(agent.value[row]) ? null : agent.value[row]), "value"]);
    this.part(".next .facts").replaceChildren(...factCells(next));
    this.showProbabilities(row);
    this.showObservation(seen);
  }

  showLast(time) {
    const { agent } = this;
    const reward = agent.reward[agent.rowAt[time - 1]];
    const facts = [
      ["action", time ? this.describeAction(time - 1) : "–", "last-action"],
      ["reward", formatNumber(reward), "reward"],
      ...[agent, this.episode.common].flatMap((owner) => Inspector.infoFacts(owner, time - 1)),
    ];
    this.part(".last h4").textContent = `What just happened${time ? `, in step ${time - 1}` : ""}`;
    this.part(".next h4").textContent = `What it does next${time < this.episode.steps ? `, in step ${time}` : ""}`;
    this.part(".last .facts").replaceChildren(...factCells(facts));
    const turn = agent.turns.findLast((each) => each < time);
    const since = turn === undefined ? "before its first turn" : `while it waited, after its turn at step ${turn}`;
    this.part(".late-reward").textContent = reward && turn !== time - 1 ? `This reward arrived ${since}.` : "";
  }

  // In a column of numbers, NaN means that the env did not give the info at that step.
  static infoFacts({ infos, texts, rowAt }, time) {
    return Array.from(new Set([...infos.keys(), ...texts.keys()]), (key) => {
      const [number, text] = [infos, texts].map((columns) => columns.get(key)?.[rowAt[time]]);
      return [key, text || formatNumber(Number.isNaN(number) ? null : number), "info"];
    });
  }

  showObservation(row) {
    const cells = this.root.querySelectorAll(".observation dd");
    const { observations, importance, mostImportance } = this.agent;
    cells.forEach((cell, index) => {
      cell.textContent = formatNumber(observations[row * cells.length + index]);
      const shift = importance[row * cells.length + index];
      cell.parentNode.style.background = shift ? `rgb(${Inspector.SALIENCY_COLORS[0]}, ${(0.45 * shift) / mostImportance})` : "";
      cell.parentNode.classList.toggle("marked", shift > 0);
      cell.parentNode.title = shift ? `Swapping it moves the action by ${formatNumber(shift)}` : "";
    });
  }

  // The square root shows small values too. The scale is that of the whole episode.
  static overlay({ shape: [, height, width], values }, ranges) {
    const image = new ImageData(width, height);
    for (let cell = 0; cell < width * height; cell++) {
      const shares = ranges.map(([, high], which) => Math.sqrt(values[which * width * height + cell] / (high || 1)));
      const [action, value] = Inspector.SALIENCY_COLORS;
      image.data.set([...action.map((part, index) => part * shares[0] + value[index] * shares[1]), 255], 4 * cell);
    }
    return image;
  }

  describeAction(time) {
    if (time === this.episode.steps) return "episode over";
    const rounded = actionAt(this.agent, time).replace(/-?\d+\.\d+(e[+-]?\d+)?/g, (number) => formatNumber(Number(number)));
    return this.actionName(rounded) || absence(this.agent, time, this.episode);
  }

  actionName(text) {
    const { actionNames, firstAction } = this.agent;
    return (/^-?\d+$/.test(text) && actionNames?.[text - firstAction]) || text;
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
    const { choices, actions, action, firstAction } = this.agent;
    let options = this.bars(row).map((bar, index) => {
      const text = String(index + firstAction);
      return { ...bar, text, taken: row >= 0 && text === actions[action[row]] };
    });
    if (choices > Inspector.MOST_BARS) {
      options = options.sort((a, b) => b.taken - a.taken || b.share - a.share).slice(0, Inspector.MOST_BARS);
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
