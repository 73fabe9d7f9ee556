// Lines over the steps of an episode. Only the cursor moves during play.

class Chart {
  static RIGHT = 14;
  static AXIS = 20;

  // Each line has an agent, and the times and values of its points.
  constructor(root, lines, range, onSeek) {
    Object.assign(this, { root, lines, range, time: 0, canvas: root.querySelector("canvas") });
    const seek = (event) => {
      const x = event.clientX - root.getBoundingClientRect().left - this.left;
      onSeek(Math.round((x / this.width) * range.steps));
    };
    // A finger may be scrolling, so only its tap seeks.
    root.addEventListener("click", seek);
    root.addEventListener("pointerdown", (event) => event.pointerType !== "touch" && root.setPointerCapture(event.pointerId));
    root.addEventListener("pointermove", (event) => event.pointerType !== "touch" && event.buttons && seek(event));
  }

  // One range for all episodes of a scene, so that they can be compared by eye.
  static rangeOf(episodes, name) {
    const range = { steps: Math.max(1, ...episodes.map(({ steps }) => steps)), low: Infinity, high: -Infinity };
    for (const { values } of episodes.flatMap((episode) => linesOf(episode, name))) {
      for (const value of values.filter(Number.isFinite)) {
        range.low = Math.min(range.low, value);
        range.high = Math.max(range.high, value);
      }
    }
    if (range.low > range.high) range.low = range.high = 0;
    if (range.low === range.high) range.high += Math.max(Math.abs(range.low) / 10, 1);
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
    return this.left + (time / this.range.steps) * this.width;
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
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(this.root).fontFamily}`;
    pen.textBaseline = "middle";
    this.height = clientHeight - 14 - Chart.AXIS;
    const levels = Chart.ticks(this.range.low, this.range.high, Math.max(this.height / 20, 3));
    // A rounded label could make two levels look the same.
    const labels = levels.map((value) => String(Number(value.toPrecision(10))));
    this.left = Math.max(36, ...labels.map((label) => pen.measureText(label).width + 12));
    this.width = clientWidth - this.left - Chart.RIGHT;
    this.drawAxes(pen, levels, labels, clientHeight);
    const lastChosen = this.lines.toSorted((first, second) => (first.agent === chosen) - (second.agent === chosen));
    for (const line of lastChosen) this.drawLine(pen, line, line.agent === chosen);
    this.moveCursor(this.time);
  }

  drawAxes(pen, levels, labels, bottom) {
    pen.textAlign = "right";
    levels.forEach((value, index) => {
      pen.fillStyle = themeColor("--line");
      pen.fillRect(this.left, Math.round(this.y(value)), this.width, 1);
      pen.fillStyle = themeColor("--faint");
      pen.fillText(labels[index], this.left - 8, this.y(value));
    });
    pen.fillStyle = themeColor("--faint");
    pen.textAlign = "center";
    for (const time of Chart.ticks(0, this.range.steps, Math.max(this.width / 60, 1), 1)) {
      pen.fillText(String(time), this.x(time), bottom - 8);
    }
  }

  drawLine(pen, { agent, times, values }, isChosen) {
    pen.strokeStyle = lineColor(agent.line.color);
    pen.setLineDash(agent.line.dashes);
    pen.lineWidth = isChosen ? 2.5 : 1.4;
    pen.globalAlpha = isChosen ? 1 : this.lines.length > 8 ? 0.35 : 0.8;
    pen.lineJoin = "round";
    pen.beginPath();
    if (values.length === 1) pen.arc(this.x(times[0]), this.y(values[0]), 2, 0, 2 * Math.PI);
    else values.forEach((value, index) => pen.lineTo(this.x(times[index]), this.y(value)));
    pen.stroke();
  }
}
