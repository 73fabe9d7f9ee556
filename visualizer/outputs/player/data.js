// Unpacking what the page holds. Arrays are zlib-compressed and written as base64.

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

// A sequence of images. Only the segments near the cursor are kept unpacked.
class ImageSequence {
  static KEPT_SEGMENTS = 12;

  constructor(segments) {
    this.segments = segments;
    this.unpacked = new Map();
  }

  async image(index) {
    const segment = this.segments.find(({ first, count }) => first <= index && index < first + count);
    if (!segment) return null;
    const pending = this.unpacked.get(segment) ?? unpack(segment.data, Uint8Array);
    this.unpacked.delete(segment);
    this.unpacked.set(segment, pending);
    if (this.unpacked.size > ImageSequence.KEPT_SEGMENTS) this.unpacked.delete(this.unpacked.keys().next().value);
    const rgb = await pending;
    const image = new ImageData(segment.width, segment.height);
    const rgba = image.data.fill(255);
    let source = (index - segment.first) * segment.width * segment.height * 3;
    for (let target = 0; target < rgba.length; target += 4) {
      rgba[target] = rgb[source++];
      rgba[target + 1] = rgb[source++];
      rgba[target + 2] = rgb[source++];
    }
    return image;
  }
}

async function loadAgent(stored, steps) {
  const [step, reward, action, value, probabilities, qValues, ...infoValues] = await Promise.all([
    unpack(stored.step, Int32Array),
    unpack(stored.reward, Float64Array),
    unpack(stored.action, Int32Array),
    unpack(stored.value, Float32Array),
    unpack(stored.probabilities, Int16Array),
    unpack(stored.qValues, Float32Array),
    ...stored.infos.map(([, values]) => unpack(values, Float64Array)),
  ]);
  const rowAt = new Int32Array(steps + 1).fill(-1);
  step.forEach((time, row) => (rowAt[time] = row));
  const returns = new Float64Array(steps + 1);
  for (let time = 0; time < steps; time++) {
    returns[time + 1] = returns[time] + (rowAt[time] < 0 ? 0 : reward[rowAt[time]]);
  }
  const infos = new Map(stored.infos.map(([key], index) => [key, infoValues[index]]));
  const views = new ImageSequence(stored.views);
  return { ...stored, step, reward, action, value, probabilities, qValues, infos, rowAt, returns, views };
}

async function loadEpisode(stored) {
  const agents = await Promise.all(stored.agents.map((agent) => loadAgent(agent, stored.steps)));
  return { ...stored, agents, frames: new ImageSequence(stored.frames), events: findEvents(agents) };
}

// An info is an event if it is mostly zero, as a tag is.
function findEvents(agents) {
  const found = new Map();
  for (const agent of agents) {
    for (const [key, values] of agent.infos) {
      if (!found.has(key)) found.set(key, { key, rows: 0, marks: [] });
      const event = found.get(key);
      event.rows += values.length;
      values.forEach((value, row) => value && event.marks.push({ agent, time: agent.step[row] }));
    }
  }
  const isRare = ({ key, rows, marks }) => marks.length && (key === "tagged" || marks.length <= rows / 4);
  return [...found.values()].filter(isRare).slice(0, 4);
}
