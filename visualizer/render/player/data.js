// Unpacking what the page holds. Arrays are zlib-compressed and written as base64.

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

// A sequence of arrays, such as images. Only the segments near the cursor are kept unpacked.
class ArraySequence {
  static KEPT_SEGMENTS = 12;

  constructor(segments) {
    this.segments = segments;
    this.unpacked = new Map();
  }

  // Gives the shape and the values of one array, or null if there is none at this index.
  async at(index) {
    const segment = this.segments.find(({ first, count }) => first <= index && index < first + count);
    if (!segment) return null;
    const pending = this.unpacked.get(segment) ?? unpack(segment.data, segment.isFloat ? Float32Array : Uint8Array);
    this.unpacked.delete(segment);
    this.unpacked.set(segment, pending);
    if (this.unpacked.size > ArraySequence.KEPT_SEGMENTS) this.unpacked.delete(this.unpacked.keys().next().value);
    const size = segment.shape.reduce((product, side) => product * side);
    const start = (index - segment.first) * size;
    return { shape: segment.shape, values: (await pending).subarray(start, start + size) };
  }

  async image(index) {
    const found = await this.at(index);
    if (!found) return null;
    const image = new ImageData(found.shape[1], found.shape[0]);
    const [rgba, rgb] = [image.data.fill(255), found.values];
    for (let target = 0, source = 0; target < rgba.length; target += 4) {
      rgba[target] = rgb[source++];
      rgba[target + 1] = rgb[source++];
      rgba[target + 2] = rgb[source++];
    }
    return image;
  }
}

const COLUMNS = {
  reward: Float64Array,
  action: Int32Array,
  left: Uint8Array,
  facing: Uint8Array,
  value: Float32Array,
  probabilities: Int16Array,
  qValues: Float32Array,
  observations: Float32Array,
  marks: Float32Array,
  importance: Float32Array,
};

// The rows of an agent, or of the infos that belong to no agent.
async function loadRows(stored, steps) {
  const step = await unpack(stored.step, Int32Array);
  const rowAt = new Int32Array(steps + 1).fill(-1);
  step.forEach((time, row) => (rowAt[time] = row));
  const [infos, texts] = [new Map(), new Map()];
  for (const [key, values] of stored.infos) infos.set(key, await unpack(values, Float64Array));
  for (const [key, picks, distinct] of stored.texts) {
    texts.set(key, Array.from(await unpack(picks, Int32Array), (pick) => distinct[pick]));
  }
  return { ...stored, step, rowAt, infos, texts };
}

async function loadAgent(stored, steps) {
  const agent = await loadRows(stored, steps);
  await Promise.all(Object.entries(COLUMNS).map(async ([key, Type]) => (agent[key] = await unpack(stored[key], Type))));
  const { rowAt, reward, marks } = agent;
  const returns = new Float64Array(steps + 1);
  for (let time = 0; time < steps; time++) {
    returns[time + 1] = returns[time] + (rowAt[time] < 0 ? 0 : reward[rowAt[time]]);
  }
  const places = new Map(); // by step: how far across and down the picture it is
  for (let at = 0; at < marks.length; at += 3) places.set(marks[at], [marks[at + 1], marks[at + 2]]);
  const facings = new Map(); // by step: in quarter turns from the top
  agent.facing.forEach((way, at) => facings.set(agent.step[at >> 1] + (at % 2), way));
  const turns = agent.step.filter((time) => actionAt(agent, time));
  const grids = stored.grids.map((grid) => ({ ...grid, arrays: new ArraySequence(grid.segments) }));
  const saliency = stored.saliency && { ...stored.saliency, arrays: new ArraySequence(stored.saliency.segments) };
  const mostImportance = agent.importance.reduce((most, value) => (value > most ? value : most), 0);
  return { ...agent, saliency, mostImportance, returns, places, facings, turns, grids, views: new ArraySequence(stored.views) };
}

// The action that an agent takes at a step, as JSON text. It is empty if there is none.
function actionAt(agent, time) {
  const row = agent.rowAt[time] ?? -1;
  return row < 0 ? "" : agent.actions[agent.action[row]];
}

// The row of what an agent observes at a step, or -1. Its last observation follows all other rows.
function observedRow(agent, time) {
  if (actionAt(agent, time)) return agent.rowAt[time];
  return time === agent.finalStep ? agent.step.length : -1;
}

// Why an agent takes no action at a step.
function absence(agent, time, episode) {
  const { step, left, turns, joined } = agent;
  if (left[step.findLastIndex((each) => each < time)]) return "gone";
  if (turns[0] < time) return turns.at(-1) < time ? "no more turns" : "waiting";
  if (!episode.listsAgents) return "no turn yet";
  return joined !== null && joined <= time ? "waiting" : "not yet joined";
}

async function loadEpisode(stored) {
  const agents = await Promise.all(stored.agents.map((agent) => loadAgent(agent, stored.steps)));
  const common = await loadRows(stored.common, stored.steps);
  const listsAgents = agents.some(({ joined }) => joined !== null);
  assignLines([...agents, common]);
  return { ...stored, agents, common, listsAgents, frames: new ArraySequence(stored.frames) };
}
