// The grids that an agent observes, with one small picture for each channel.

class Grids {
  static SHADES = [[24, 28, 60], [52, 140, 160], [250, 232, 120]];
  static NOT_FINITE = [230, 60, 60];

  constructor(root, agent) {
    this.grids = agent.grids.map((grid) => ({ ...grid, canvases: grid.ranges.map(() => element("canvas", "channel")) }));
    root.replaceChildren(...this.grids.map((grid) => Grids.section(grid)));
  }

  static section({ name, ranges, segments, canvases }) {
    const [channels, height, width] = segments[0].shape;
    const figures = canvases.map((canvas, index) => {
      const [low, high] = ranges[index].map(formatNumber);
      const caption = `${channels > 1 ? `${index}: ` : ""}${low === high ? low : `${low} to ${high}`}`;
      canvas.style.aspectRatio = `${width} / ${height}`;
      return element("figure", "", canvas, element("figcaption", "", caption));
    });
    const title = `${name ? `${name}: a` : "A"} grid of ${height} × ${width}${channels > 1 ? ` with ${channels} channels` : ""}`;
    const section = element("details", "grid", element("summary", "", `${title}, from dark to bright`), element("div", "channels", ...figures));
    section.open = true;
    return section;
  }

  static shade(share) {
    if (!Number.isFinite(share)) return Grids.NOT_FINITE;
    const [from, to] = Grids.SHADES.slice(share < 0.5 ? 0 : 1);
    const weight = share < 0.5 ? 2 * share : 2 * share - 1;
    return from.map((part, index) => part + (to[index] - part) * weight);
  }

  async show(row) {
    for (const { arrays, ranges, canvases } of this.grids) {
      const found = await arrays.at(row);
      canvases.forEach((canvas, channel) => {
        const image = new ImageData(found?.shape[2] ?? 1, found?.shape[1] ?? 1);
        const [cells, [low, high]] = [image.width * image.height, ranges[channel]];
        for (let cell = 0; found && cell < cells; cell++) {
          const value = found.values[channel * cells + cell];
          image.data.set([...Grids.shade(high > low ? (value - low) / (high - low) : Number(value > 0)), 255], 4 * cell);
        }
        paint(canvas, image);
      });
    }
  }
}
