// The run: its events as columns, and what can be said of each. An event is known by its index.

const NONE = -1;
const TYPE_COLOURS = 8;
const GROUP_OF_KIND = {
  send: "messages",
  duplicate: "messages",
  deliver: "messages",
  drop: "messages",
  timer: "timers fired",
  set_timer: "timers set",
  cancel_timer: "timers set",
  held: "waits",
  handle: "waits",
  log: "logs",
  fault: "faults",
  fault_end: "faults",
};
const FATE_OF_DROP = {
  loss: "lost",
  queue: "lost: full queue",
  cut: "lost: cut link",
  crash: "lost: crash",
  failure: "lost: failed link",
};

async function unpacked(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

class Run {
  constructor(record) {
    Object.assign(this, record);
    for (const column of ["kind", "label", "text", "dropCause"]) {
      this[column] = record[column].map((number) => record.strings[number]);
    }
    const back = (steps, i) => (steps ? i - steps : NONE);
    this.length = this.time.length;
    this.start = record.toStart.map(back);
    this.cause = record.toCause.map(back);
    this.group = this.kind.map((kind) => GROUP_OF_KIND[kind]);
    this.failure = this.kind.at(-1) === "failure" ? this.length - 1 : NONE;
    this.finish = new Int32Array(this.length).fill(NONE);
    this.types = new Map();
    for (const fault of this.faults) fault.first = fault.last = NONE;
    for (let i = 0; i < this.length; i++) {
      if (this.start[i] !== NONE) this.finish[this.start[i]] = i;
      if (this.fault[i] !== NONE) this.faults[this.fault[i]][this.kind[i] === "fault" ? "first" : "last"] = i;
      if (this.isMessage(i) && !this.types.has(this.label[i])) {
        this.types.set(this.label[i], `type-${this.types.size % TYPE_COLOURS}`);
      }
    }
  }

  isMessage(i) {
    return this.group[i] === "messages";
  }
  sender(i) {
    return this.kind[i] === "deliver" ? this.peer[i] : this.node[i];
  }
  receiver(i) {
    return this.kind[i] === "deliver" ? this.node[i] : this.peer[i];
  }

  /** The two ends of the message, timer, wait or fault that an event belongs to, as far as they are known. */
  first(i) {
    return this.start[i] === NONE ? i : this.start[i];
  }
  last(i) {
    return this.finish[i] === NONE ? i : this.finish[i];
  }

  fate(i) {
    const last = this.last(i);
    if (this.kind[last] === "drop") return FATE_OF_DROP[this.dropCause[last]] ?? "lost";
    return this.kind[last] === "deliver" ? "delivered" : "in flight";
  }

  nodesOf(i) {
    if (this.fault[i] !== NONE) return this.faults[this.fault[i]].nodes;
    return [this.node[i], this.peer[i]].filter((node) => node !== NONE);
  }

  name(node) {
    if (node === NONE) return "";
    return /^\d+$/.test(this.nodes[node]) ? `node ${this.nodes[node]}` : this.nodes[node];
  }

  colourName(i) {
    if (this.isMessage(i)) return this.types.get(this.label[i]);
    if (this.fault[i] !== NONE) return faultColourName(this.faults[this.fault[i]]);
    return { failure: "failure", log: "ink", held: "pause", handle: "pause" }[this.kind[i]] ?? "faint";
  }

  /** A message, a log line or the error, with its label unless the text already begins with that. */
  contents(i) {
    const [label, text] = [this.label[i], this.text[i]];
    if (!label || !text) return label || text;
    if (!this.isMessage(i)) return `${label}: ${text}`;
    return text.startsWith(label) ? text : `${label} ${text}`;
  }

  deed(i) {
    const [label, text, peer] = [this.label[i], this.text[i], this.name(this.peer[i])];
    switch (this.kind[i]) {
      case "send":
        return `sends to ${peer}: ${this.contents(i)}`;
      case "duplicate":
        return `duplicate to ${peer}: ${this.contents(i)}`;
      case "deliver":
        return `receives from ${peer}: ${this.contents(i)}`;
      case "drop":
        return `✕ ${this.fate(i)}, to ${peer}: ${this.contents(i)}`;
      case "set_timer":
        return `sets timer ${label} ${text}`;
      case "timer":
        return `timer ${label} fires`;
      case "cancel_timer":
        return `cancels timer ${label}`;
      case "held":
        return `is paused, so this waits: ${text}`;
      case "handle":
        return `handles at last: ${text}`;
      case "fault":
        return faultTitle(this.faults[this.fault[i]]);
      case "fault_end":
        return `end of ${text}`;
      case "failure":
        return `fails with ${this.contents(i)}`;
      default:
        return this.contents(i);
    }
  }

  /** What became of the message or timer that an event belongs to. */
  outcome(i) {
    const [first, last] = [this.first(i), this.last(i)];
    const took = this.time[last] - this.time[first];
    const after = first === last ? "" : took ? ` after ${duration(took)}` : " at once";
    if (this.isMessage(i)) {
      const what = this.kind[first] === "duplicate" ? "A duplicate from" : "From";
      const fate =
        this.fate(i) === "in flight" ? "still in flight at the end" : this.fate(i).replace(/: (.*)/, " ($1)");
      return `${what} ${this.name(this.sender(i))} to ${this.name(this.receiver(i))}, ${fate}${after}.`;
    }
    return (
      {
        timer: `Fired${after}.`,
        cancel_timer: `Cancelled${after}.`,
        set_timer: "Still running at the end.",
        handle: `Handled${after}.`,
        held: "Never handled.",
      }[this.kind[last]] ?? ""
    );
  }

  /** The event, its cause, the cause of that, and so on. */
  chain(i) {
    const chain = [];
    for (; i !== NONE; i = this.cause[i]) chain.push(i);
    return chain;
  }

  effects(i) {
    const effects = [];
    for (let next = i + 1; next < this.length && this.time[next] === this.time[i]; next++) {
      if (this.cause[next] === i) effects.push(next);
    }
    const finish = this.finish[i];
    if (finish !== NONE && this.cause[finish] === i && !effects.includes(finish)) effects.push(finish);
    return effects;
  }
}

const faultColourName = (fault) => (fault.isOfLinks ? "links" : fault.kind === "pause" ? "pause" : "crash");
const faultTitle = (fault) =>
  `${fault.text}, ${fault.until === null ? "to the end" : `for ${duration(fault.until - fault.at)}`}`;
