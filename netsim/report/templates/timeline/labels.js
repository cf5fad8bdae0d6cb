// Text in the picture. Each label takes the first of its spots that is free; the important ones choose first.

const LABEL_HEIGHT = 16;
const MOST_LABELS_TRIED = 400;
const RANKS = ["failure", "fault", "log", "chain", "other"];

class Labels {
  constructor(pen, bounds) {
    Object.assign(this, { pen, bounds, wanted: [], placed: [], crosses: [] });
  }

  /** `texts` are wordings, the fullest first. A spot is [x, y, the share of the text that is left of x]. */
  want(label) {
    this.wanted.push(label);
  }

  /** Labels go elsewhere if they can, since a hidden cross would hide a loss. */
  spare(x, y) {
    this.crosses.push([x, y]);
  }

  draw() {
    // Within a rank the latest go first, since they are nearest to the failure.
    this.wanted.sort((a, b) => RANKS.indexOf(a.rank) - RANKS.indexOf(b.rank) || b.event - a.event);
    for (const label of this.wanted.slice(0, MOST_LABELS_TRIED)) {
      if (!this.place(label, this.crosses) && label.rank !== "other") this.place(label, []);
    }
    this.placed.forEach((box) => this.drawStem(box));
    this.placed.forEach((box) => this.drawBox(box));
  }

  setFont({ rank }) {
    this.pen.font = `${rank === "chain" || rank === "other" ? "11px" : "600 12px"} system-ui, sans-serif`;
  }

  place(label, crosses) {
    const { bounds } = this;
    this.setFont(label);
    for (const text of label.texts) {
      const width = this.pen.measureText(text).width + 8;
      if (width > bounds.right - bounds.left) continue;
      for (const [x, y, share] of label.spots) {
        const left = clamp(x - width * share, bounds.left, bounds.right - width);
        const top = y - LABEL_HEIGHT / 2;
        const overlaps = (box) =>
          left < box.left + box.width + 2 &&
          box.left < left + width + 2 &&
          Math.abs(box.top - top) < LABEL_HEIGHT;
        const covers = ([x, y]) =>
          x > left - 3 && x < left + width + 3 && y > top - 3 && y < top + LABEL_HEIGHT + 3;
        const isInside = top >= bounds.top && top + LABEL_HEIGHT <= bounds.bottom;
        if (isInside && !this.placed.some(overlaps) && !crosses.some(covers)) {
          this.placed.push({ ...label, text, left, top, width });
          return true;
        }
      }
    }
    return false;
  }

  drawStem({ anchor, left, top, width, colourName }) {
    if (!anchor) return;
    const { pen } = this;
    pen.strokeStyle = colour(colourName);
    pen.lineWidth = 0.7;
    pen.beginPath();
    pen.moveTo(...anchor);
    pen.lineTo(clamp(anchor[0], left, left + width), top + LABEL_HEIGHT / 2);
    pen.stroke();
  }

  drawBox(box) {
    const { pen } = this;
    const isSolid = box.rank === "failure" || box.rank === "fault";
    pen.beginPath();
    pen.roundRect(box.left, box.top + 0.5, box.width, LABEL_HEIGHT - 1, 3);
    pen.fillStyle = colour(isSolid ? box.colourName : box.rank === "log" ? "panel" : "paper");
    pen.globalAlpha = box.anchor || isSolid ? 1 : 0.85;
    pen.fill();
    pen.globalAlpha = 1;
    if (box.rank === "log") {
      pen.strokeStyle = colour("faint");
      pen.stroke();
    }
    this.setFont(box);
    pen.fillStyle = colour(isSolid ? "paper" : box.colourName);
    pen.fillText(box.text, box.left + 4, box.top + LABEL_HEIGHT / 2 + 0.5);
  }

  eventAt(x, y) {
    const isHit = (box) =>
      x >= box.left && x <= box.left + box.width && y >= box.top && y <= box.top + LABEL_HEIGHT;
    return this.placed.find(isHit)?.event ?? NONE;
  }
}
