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

const COLUMNS = {
  step: Int32Array,
  reward: Float64Array,
  action: Int32Array,
  left: Uint8Array,
  value: Float32Array,
  probabilities: Int16Array,
  qValues: Float32Array,
  observations: Float32Array,
  marks: Float32Array,
};

async function loadAgent(stored, steps) {
  const unpacked = (entries) => Promise.all(entries.map(async ([key, text, Type]) => [key, await unpack(text, Type)]));
  const columns = Object.fromEntries(await unpacked(Object.entries(COLUMNS).map(([key, Type]) => [key, stored[key], Type])));
  const infos = new Map(await unpacked(stored.infos.map(([key, text]) => [key, text, Float64Array])));
  const { step, reward, marks } = columns;
  const rowAt = new Int32Array(steps + 1).fill(-1);
  step.forEach((time, row) => (rowAt[time] = row));
  const returns = new Float64Array(steps + 1);
  for (let time = 0; time < steps; time++) {
    returns[time + 1] = returns[time] + (rowAt[time] < 0 ? 0 : reward[rowAt[time]]);
  }
  const places = new Map(); // by step: how far across and down the picture it is
  for (let at = 0; at < marks.length; at += 3) places.set(marks[at], [marks[at + 1], marks[at + 2]]);
  return { ...stored, ...columns, infos, rowAt, returns, places, views: new ImageSequence(stored.views) };
}

// The action that an agent takes at a step, as JSON text. It is empty if there is none.
function actionAt(agent, time) {
  const row = agent.rowAt[time] ?? -1;
  return row < 0 ? "" : agent.actions[agent.action[row]];
}

// Why an agent takes no action at a step.
function absence(agent, time) {
  const { step, left } = agent;
  const last = step.findLastIndex((each) => each < time);
  if (last < 0) return time === 0 && step[0] === 0 ? "waiting" : "not yet joined";
  if (left[last]) return "gone";
  return last === step.length - 1 ? "no more turns" : "waiting";
}

async function loadEpisode(stored) {
  const agents = await Promise.all(stored.agents.map((agent) => loadAgent(agent, stored.steps)));
  return { ...stored, agents, frames: new ImageSequence(stored.frames), events: findEvents(agents) };
}

// An info counts as an event if it is mostly zero, as `tagged` is.
// Its mark stands at the step that follows the action.
function findEvents(agents) {
  const found = new Map();
  for (const agent of agents) {
    for (const [key, values] of agent.infos) {
      if (!found.has(key)) found.set(key, { key, rows: 0, marks: [] });
      const event = found.get(key);
      event.rows += values.length;
      values.forEach((value, row) => value && event.marks.push({ agent, time: agent.step[row] + 1 }));
    }
  }
  const isRare = ({ key, rows, marks }) => key === "tagged" || marks.length <= Math.min(rows / 4, 3000);
  const events = [...found.values()].filter((each) => each.marks.length && isRare(each) && !/\.\d+$/.test(each.key));
  for (const { marks } of events) marks.sort((first, second) => first.time - second.time);
  return events.slice(0, 6);
}
