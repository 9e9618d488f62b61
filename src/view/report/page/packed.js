/* Reads the packed numbers of view/report/report_data.h, one text at a time. */
class Packed {
  text = "";
  at = 0;

  open(text) {
    this.text = text;
    this.at = 0;
  }

  get isDone() {
    return this.at >= this.text.length;
  }

  number() {
    for (let number = 0, scale = 1; ; scale *= 32) {
      const digit = this.text.charCodeAt(this.at++) - 63;
      number += (digit & 31) * scale;
      if (!(digit >= 32)) return number;
    }
  }

  /* A signed number, whose lowest bit is its sign. */
  step() {
    const isFall = (this.text.charCodeAt(this.at) - 63) & 1,
      size = Math.floor(this.number() / 2);
    return isFall ? -size : size;
  }
}
