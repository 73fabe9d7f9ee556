// Cumulative reward by agent, with marks for events. Only the cursor moves during play.

class Chart {
  static LEFT = 56;
  static RIGHT = 14;
  static AXIS = 20;
  static MARK_WIDTH = 4;

  constructor(card, episode, range, { onSeek, onChoose }) {
    const root = card.querySelector(".chart");
    Object.assign(this, { root, episode, range, time: 0, canvas: root.querySelector("canvas") });
    const seek = (event) => {
      const x = event.clientX - root.getBoundingClientRect().left - Chart.LEFT;
      onSeek(Math.round((x / this.width) * range.steps));
    };
    // A finger may be scrolling, so only its tap seeks.
    root.addEventListener("click", seek);
    root.addEventListener("pointerdown", (event) => event.pointerType !== "touch" && root.setPointerCapture(event.pointerId));
    root.addEventListener("pointermove", (event) => event.pointerType !== "touch" && event.buttons && seek(event));
    this.eventRows = episode.events.map(({ key, marks }) => {
      const track = element("div", "marks");
      for (const { agent, time } of marks) {
        const mark = element("button", "mark");
        mark.title = mark.ariaLabel = `${agent.name}: ${key} at step ${time}`;
        mark.tabIndex = -1;
        mark.addEventListener("click", () => {
          onChoose(agent.name);
          onSeek(time);
        });
        track.append(mark);
      }
      const name = element("div", "event-name", key, element("small", "", ` × ${marks.length}`));
      card.querySelector(".events").append(name, track);
      return { marks, track };
    });
  }

  // One range for all episodes of a scene, so that they can be compared by eye.
  static rangeOf(episodes) {
    const range = { steps: Math.max(1, ...episodes.map(({ steps }) => steps)), low: 0, high: 0 };
    for (const { returns } of episodes.flatMap(({ agents }) => agents)) {
      for (const value of returns.filter(Number.isFinite)) {
        range.low = Math.min(range.low, value);
        range.high = Math.max(range.high, value);
      }
    }
    if (range.low === range.high) range.high = 1;
    return range;
  }

  static ticks(low, high, count, smallest = 0) {
    const rough = Math.max((high - low) / count, smallest);
    const power = 10 ** Math.floor(Math.log10(rough));
    const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const first = Math.ceil(low / gap);
    return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap);
  }

  x(time) {
    return Chart.LEFT + (time / this.range.steps) * this.width;
  }

  y(value) {
    return 6 + ((this.range.high - value) / (this.range.high - this.range.low)) * this.height;
  }

  moveCursor(time) {
    this.time = time;
    this.root.querySelector(".cursor").style.left = `${this.x(time) - 0.75}px`;
  }

  draw(chosen) {
    this.width = this.root.clientWidth - Chart.LEFT - Chart.RIGHT;
    this.placeMarks();
    const { clientWidth, clientHeight } = this.root;
    this.height = clientHeight - 14 - Chart.AXIS;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.root).fontFamily}`;
    pen.textBaseline = "middle";
    this.drawAxes(pen, clientHeight);
    const others = this.episode.agents.filter((agent) => agent !== chosen);
    for (const agent of chosen ? [...others, chosen] : others) this.drawLine(pen, agent, agent === chosen);
    this.moveCursor(this.time);
  }

  drawAxes(pen, bottom) {
    pen.textAlign = "right";
    for (const value of Chart.ticks(this.range.low, this.range.high, 5)) {
      pen.fillStyle = themeColor("--line");
      pen.fillRect(Chart.LEFT, Math.round(this.y(value)), this.width, 1);
      pen.fillStyle = themeColor("--faint");
      pen.fillText(formatNumber(value), Chart.LEFT - 8, this.y(value));
    }
    pen.textAlign = "center";
    for (const time of Chart.ticks(0, this.range.steps, Math.max(this.width / 70, 1), 1)) {
      pen.fillText(String(time), this.x(time), bottom - 8);
    }
  }

  // Marks that would overlap stand one above the other.
  placeMarks() {
    for (const { marks, track } of this.eventRows) {
      const ends = [];
      const levels = marks.map(({ time }) => {
        const free = ends.findIndex((end) => end <= this.x(time));
        const level = free < 0 ? ends.length : free;
        ends[level] = this.x(time) + Chart.MARK_WIDTH;
        return level;
      });
      const height = Math.max(Math.min(Math.floor(72 / ends.length), 12), 3);
      track.style.height = `${ends.length * height}px`;
      marks.forEach(({ agent, time }, index) => {
        Object.assign(track.children[index].style, {
          left: `${this.x(time) - Chart.LEFT - Chart.MARK_WIDTH / 2}px`,
          top: `${levels[index] * height}px`,
          height: `${height - 1}px`,
          background: lineColor(agent.line.color),
        });
      });
    }
  }

  drawLine(pen, agent, isChosen) {
    pen.strokeStyle = lineColor(agent.line.color);
    pen.setLineDash(agent.line.dashes);
    pen.lineWidth = isChosen ? 2.5 : 1.4;
    pen.globalAlpha = isChosen ? 1 : 0.8;
    pen.lineJoin = "round";
    pen.beginPath();
    agent.returns.forEach((value, time) => pen.lineTo(this.x(time), this.y(value)));
    pen.stroke();
  }
}
