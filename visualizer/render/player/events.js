// Marks for the chosen agent's events. A mark stands at the step that its event has in the tables.

// A numeric info is an event if it is mostly zero on any side, or is only ever 0 or 1, as `tagged` is.
function eventInfos(episodes) {
  const keys = new Set();
  for (const { agents, common, counted } of episodes) {
    const counts = new Map();
    for (const [key, values] of [...agents, common].flatMap(({ infos }) => [...infos])) {
      const [rows, marks, isFlag] = counts.get(key) ?? [0, 0, true];
      const given = values.filter(Boolean);
      counts.set(key, [rows + values.length, marks + given.length, isFlag && given.every((value) => value === 1)]);
    }
    for (const [key, [rows, marks, isFlag]] of counts) {
      const comesAndGoes = (isFlag || counted.includes(key)) && marks < rows;
      if ((comesAndGoes || marks <= rows / 4) && !/\.\d+$/.test(key)) keys.add(key);
    }
  }
  return keys;
}

// A text is an event each time that it comes. One that is given on most steps is a state, and an event
// only where it changes. The text KEY_by only says who caused the event KEY.
function findEvents({ agents, common }, rare) {
  const found = new Map();
  for (const agent of [...agents, common]) {
    const add = (key, row, detail) => {
      if (!found.has(key)) found.set(key, []);
      found.get(key).push({ agent, key, time: agent.step[row], detail });
    };
    for (const [key, values] of agent.infos) {
      const causes = agent.texts.get(`${key}_by`) ?? [];
      if (rare.has(key)) values.forEach((value, row) => value && add(key, row, causes[row] ? ` by ${causes[row]}` : ""));
    }
    for (const [key, texts] of agent.texts) {
      if (key.endsWith("_by") && rare.has(key.slice(0, -3))) continue;
      const isState = texts.filter(Boolean).length > texts.length / 2;
      texts.forEach((text, row) => text && !(isState && text === texts[row - 1]) && add(key, row, ` ${text}`));
    }
  }
  for (const marks of found.values()) marks.sort((first, second) => first.time - second.time);
  return found;
}

class EventRows {
  static MARK_WIDTH = 8;

  constructor(root, episode, rare, handlers) {
    Object.assign(this, { root, episode, handlers, time: 0, own: [], kinds: findEvents(episode, rare) });
    this.now = element("p", "event-now");
  }

  // What happens to the chosen agent in this step stands beside the buttons that lead there.
  show(time) {
    const marks = this.own.filter((mark) => mark.time === time).map(({ key, detail }) => key + detail);
    const reward = this.chosen?.reward[this.chosen.rowAt[time]];
    const paid = reward ? ` The reward is ${formatNumber(reward)}.` : "";
    this.now.textContent = marks.length ? `In step ${time}: ${marks.join("; ")}.${paid}` : "";
    this.now.hidden = !this.own.length;
  }

  draw(chosen, chart) {
    this.chosen = chosen;
    const isOwn = ({ agent }) => agent === chosen || agent === this.episode.common;
    const kinds = Array.from(this.kinds, ([key, all]) => ({ key, all, own: all.filter(isOwn) }));
    this.own = kinds.flatMap(({ own }) => own).sort((first, second) => first.time - second.time);
    const rows = kinds.filter(({ own }) => own.length).map(({ key, own }) => this.row(key, own, chart));
    const others = kinds
      .filter(({ own }) => !own.length)
      .map(({ key, all }) => button("small", `${key} × ${all.length}`, `Go to the next ${key}`, () => this.goTo(all, 1)));
    replaceKeepingFocus(this.root, [this.now, ...rows, others.length ? element("p", "other-events", "Other agents only: ", ...others) : ""]);
    this.root.style.margin = `0 ${Chart.RIGHT}px 0 ${chart.left}px`;
  }

  row(key, marks, chart) {
    const describe = ({ agent, detail, time }) => `${agent.name && `${agent.name}: `}${key}${detail} at step ${time}`;
    // Marks that would overlap become one.
    const groups = [];
    for (const mark of marks) {
      const last = groups.at(-1);
      if (last && chart.x(mark.time) < chart.x(last[0].time) + EventRows.MARK_WIDTH + 1) last.push(mark);
      else groups.push([mark]);
    }
    const buttons = groups.map(([first, ...more]) => {
      const label = describe(first) + (more.length ? `, and ${more.length} more up to step ${more.at(-1).time}` : "");
      const made = button("mark", "", label, () => this.handlers.onSeek(first.time));
      made.tabIndex = -1;
      made.style.left = `${chart.x(first.time) - chart.left - EventRows.MARK_WIDTH / 2}px`;
      made.style.background = lineColor(first.agent.line.color);
      return made;
    });
    const texts = new Set(marks.map(({ detail }) => detail));
    const only = texts.size === 1 && !marks[0].detail.startsWith(" by ") && marks[0].detail;
    const name = element("span", "event-name", only ? `${key}:${only}` : key, element("small", "", ` × ${marks.length}`));
    const previous = button("small", "‹", `Previous ${key}`, () => this.goTo(marks, -1));
    const next = button("small", "›", `Next ${key}`, () => this.goTo(marks, 1));
    return element("div", "event", element("div", "event-head", name, previous, next), element("div", "marks", ...buttons));
  }

  // After the last mark comes the first one again.
  goTo(marks, direction) {
    const mark =
      direction > 0
        ? (marks.find(({ time }) => time > this.time) ?? marks[0])
        : (marks.findLast(({ time }) => time < this.time) ?? marks.at(-1));
    if (!mark) return;
    if (mark.agent?.name) this.handlers.onChoose(mark.agent.name);
    this.handlers.onSeek(mark.time);
  }
}
