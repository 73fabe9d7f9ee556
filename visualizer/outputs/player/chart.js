// Cumulative reward by agent, with marks for events. Only the cursor moves during play.

class Chart {
  static LEFT = 56;
  static RIGHT = 14;
  static AXIS = 20;
  static EVENT_ROW = 16;

  constructor(root, episode, range, onSeek) {
    Object.assign(this, { root, episode, range, time: 0 });
    this.canvas = root.querySelector("canvas");
    const seek = (event) => {
      const x = event.clientX - root.getBoundingClientRect().left - Chart.LEFT;
      onSeek(Math.round((x / this.width) * range.steps));
    };
    root.addEventListener("pointerdown", (event) => {
      root.setPointerCapture(event.pointerId);
      seek(event);
    });
    root.addEventListener("pointermove", (event) => event.buttons && seek(event));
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
    const { clientWidth, clientHeight } = this.root;
    this.width = clientWidth - Chart.LEFT - Chart.RIGHT;
    this.height = clientHeight - 14 - Chart.AXIS - this.episode.events.length * Chart.EVENT_ROW;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.root).fontFamily}`;
    pen.textBaseline = "middle";
    this.drawAxes(pen, clientHeight);
    this.drawEvents(pen);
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

  drawEvents(pen) {
    pen.textAlign = "right";
    this.episode.events.forEach(({ key, marks }, row) => {
      const y = this.height + 16 + row * Chart.EVENT_ROW;
      pen.fillStyle = themeColor("--faint");
      pen.fillText(key.slice(0, 9), Chart.LEFT - 8, y + 6, Chart.LEFT - 8);
      pen.fillStyle = themeColor("--wash");
      pen.fillRect(Chart.LEFT, y, this.width, 12);
      for (const { agent, time } of marks) {
        pen.fillStyle = lineColor(agent.color);
        pen.fillRect(this.x(time + 1) - 1, y, 2, 12);
      }
    });
  }

  drawLine(pen, agent, isChosen) {
    pen.strokeStyle = lineColor(agent.color);
    pen.lineWidth = isChosen ? 2.5 : 1.4;
    pen.globalAlpha = isChosen ? 1 : 0.8;
    pen.lineJoin = "round";
    pen.beginPath();
    agent.returns.forEach((value, time) => pen.lineTo(this.x(time), this.y(value)));
    pen.stroke();
  }
}
