// The plots of the series that the user picks. The names are those of series.csv.

function actionNumbers(text) {
  const flat = (value) => (value && typeof value === "object" ? Object.keys(value).sort(byKey).flatMap((key) => flat(value[key])) : [Number(value)]);
  const byKey = (first, second) => first - second || (first < second ? -1 : 1);
  return text ? flat(JSON.parse(text.replace(/-?Infinity|NaN/g, "null"))) : [];
}

function seriesNames(episodes) {
  const names = episodes.flatMap(({ agents, common }) => [
    ...[...agents, common].flatMap(({ infos }) => Array.from(infos.keys(), (key) => `info.${key}`)),
    ...agents.flatMap((agent) => actionNumbers(actionAt(agent, agent.turns[0])).map((_, index) => `action.${index}`)),
    ...agents.flatMap(({ seriesNames }) => seriesNames.map((name) => `observation.${name}`)),
  ]);
  return [...new Set(["reward", ...names])];
}

// An agent's points in a series. Each stands at the step that it has in the tables.
function pointsOf(agent, name) {
  const [, kind, key] = name.match(/^([^.]*)\.?(.*)$/s);
  const byStep = (values) => Array.from(values ?? [], (value, row) => [agent.step[row], value]);
  if (kind === "info") return byStep(agent.infos.get(key)).filter(([, value]) => !Number.isNaN(value));
  if (!agent.turns) return [];
  if (kind === "return") return Array.from(agent.returns.entries());
  if (kind === "reward") {
    const [first, last] = [agent.step[0], agent.step.at(-1)];
    return Array.from(agent.rowAt.slice(first, last + 1), (row, later) => [first + later, row < 0 ? 0 : agent.reward[row]]);
  }
  if (kind === "action") {
    const numbers = agent.actions.map((text) => actionNumbers(text)[key]);
    return byStep(Array.from(agent.action, (pick) => numbers[pick])).filter(([, value]) => value !== undefined);
  }
  const column = agent.seriesNames.indexOf(key);
  const times = column < 0 ? [] : [...agent.turns, ...(agent.finalStep === null ? [] : [agent.finalStep])];
  return times.map((time) => [time, agent.observations[observedRow(agent, time) * agent.seriesNames.length + column]]);
}

function linesOf(episode, name) {
  const lines = [...episode.agents, episode.common].map((agent) => {
    const points = pointsOf(agent, name);
    return { agent, times: points.map(([time]) => time), values: points.map(([, value]) => value) };
  });
  return lines.filter(({ times }) => times.length);
}

class SeriesPlots {
  static MOST = 8;

  constructor(card, episode, scene, handlers) {
    Object.assign(this, { card, episode, scene, handlers, plots: [], names: seriesNames(scene) });
    card.querySelector(".add").addEventListener("click", () => {
      const next = this.names.find((name) => !this.picked.includes(name)) ?? this.names[0];
      handlers.onPick([...this.picked, next]);
    });
  }

  pick(picked) {
    this.picked = picked.filter((name) => this.names.includes(name));
    this.plots = this.picked.map((name, index) => this.addPlot(name, index));
    replaceKeepingFocus(this.card.querySelector(".plots"), this.plots.map(({ root }) => root));
    this.card.querySelector(".add").hidden = this.picked.length >= SeriesPlots.MOST;
  }

  addPlot(name, index) {
    const { onPick, onSeek } = this.handlers;
    const menu = element("select", "", ...this.names.map((each) => new Option(each, each, false, each === name)));
    menu.ariaLabel = "The series to plot";
    menu.addEventListener("change", () => onPick(this.picked.with(index, menu.value)));
    const remove = button("small", "×", `Remove the plot of ${name}`, () => onPick(this.picked.toSpliced(index, 1)));
    const [value, area] = [element("b", "now-value"), element("div", "plot", element("canvas"), element("i", "cursor"))];
    const chart = new Chart(area, linesOf(this.episode, name), Chart.rangeOf(this.scene, name), onSeek);
    return { root: element("div", "", element("div", "plot-head", menu, value, remove), area), chart, value, name };
  }

  draw(chosen) {
    this.chosen = chosen;
    for (const { chart } of this.plots) chart.draw(chosen);
  }

  // Beside each plot stands the value of the chosen agent, or of the env as a whole. An info or an
  // observation holds until the next one, as long as the agent is there.
  show(time) {
    for (const { chart, value, name } of this.plots) {
      chart.moveCursor(time);
      const line = chart.lines.find(({ agent }) => agent === this.chosen || agent === this.episode.common);
      const place = line?.times.findLastIndex((each) => each <= time);
      const isGone = line?.agent.turns && time < this.episode.steps && time > line.agent.step.at(-1);
      const holds = line?.times[place] === time || !(isGone || /^(reward|action)/.test(name));
      value.textContent = formatNumber(holds ? line?.values[place] : null);
    }
  }
}
