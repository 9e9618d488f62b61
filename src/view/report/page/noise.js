/* Gives figures their 95% intervals, and tells whether sampling alone could explain a change. It must
 * answer as `top` and `diff` do, so it follows analysis/interval.c and the tallies of
 * analysis/rank/ranking.c, and tests compare them. docs/internals/sampling.md has the mathematics. */
const Noise = (() => {
  const Z = 1.959964;
  /* The fields of analysis/series/series.h. */
  const [VARIANCE, ALLOCATED, ALLOCATED_VARIANCE, SMALLEST, BIRTHS] = [0, 1, 2, 3, 4];
  const FIELDS = BIRTHS + 16;

  const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
  const meanSlope = ({value, variance}) => (value > 0 ? variance / value : 0);
  const steepestSlope = (estimate) =>
    Math.max(meanSlope(estimate), Math.min(estimate.step, Math.sqrt(estimate.variance)));
  const margin = (variance, slope) =>
    (Z * Z * slope) / 2 + Z * Math.sqrt(variance + (Z * Z * slope * slope) / 4);
  const unseen = ({sampled, variance, step}) => (sampled && !variance ? margin(0, step) : 0);

  function marginUp(gain, loss) {
    const variance = gain.variance + loss.variance;
    if (!variance) return unseen(gain);
    const skew = steepestSlope(gain) * gain.variance - meanSlope(loss) * loss.variance;
    return margin(variance, skew / variance);
  }

  function intervalOf(estimate) {
    const nothing = {value: 0, variance: 0, step: 0},
      {value} = estimate;
    return {
      low: Math.max(0, value - marginUp(nothing, estimate)),
      high: value + marginUp(estimate, nothing),
    };
  }

  function intervalOfChange([gain, loss]) {
    const change = gain.value - loss.value,
      plain = margin(gain.variance + loss.variance, 0);
    const side = (one, other) =>
      Math.max(
        marginUp(one, other),
        Data.run.sharesSamples ? -Infinity : unseen(one),
        Math.abs(change) <= plain ? plain : -Infinity,
      );
    const [low, high] = [change - side(loss, gain), change + side(gain, loss)];
    return {low, high, isNoise: change !== 0 && low <= 0 && high >= 0};
  }

  /* Leaves out the samples that both moments hold. */
  function split(before, after, allocated, allocatedVariance, youngShare) {
    const change = after.value - before.value,
      varianceChange = after.variance - before.variance;
    const value = clamp(after.value * youngShare, Math.max(0, change), allocated);
    const slope = Math.max(
      meanSlope(after),
      meanSlope({value: allocated, variance: allocatedVariance}),
    );
    const variance = clamp(
      value * slope,
      Math.max(0, varianceChange),
      Math.min(after.variance, allocatedVariance),
    );
    return [
      {...after, value, variance},
      {
        sampled: before.sampled,
        value: value - change,
        variance: value > change ? Math.max(0, variance - varianceChange) : 0,
        step: allocated <= change ? 0 : before.step,
      },
    ];
  }

  /* Every site's fields at a moment. */
  function readMoment(last) {
    const fields = new Float64Array(Data.siteCount * FIELDS),
      packed = new Packed();
    Data.run.tallies.forEach((text, site) => {
      packed.open(text);
      for (let moment = 0; !packed.isDone && (moment += packed.number()) <= last;)
        for (let changed = packed.number(), at = site * FIELDS; changed; changed >>= 1, at++)
          if (changed & 1) fields[at] += packed.step();
    });
    const {interval, birthWidth} = Data.moments;
    return {fields, live: Data.liveAt(last), interval: interval[last], width: birthWidth[last]};
  }

  const isSampled = (site, interval) =>
    interval > 0 && !["mmap", "thread"].includes(Data.strings[Data.sites.kind[site]]);

  /* `young` counts the live bytes that may have been allocated after `since`. */
  function tally({fields, live, interval, width}, sites, since) {
    const sum = {value: 0, variance: 0, allocated: 0, allocatedVariance: 0, young: 0};
    let smallest = Infinity,
      sampled = false;
    for (const site of sites) {
      const at = site * FIELDS;
      sampled ||= isSampled(site, interval);
      if (!live[site] && !fields[at + ALLOCATED]) continue;
      sum.value += live[site];
      sum.young += live[site];
      sum.variance += Math.max(0, fields[at + VARIANCE]);
      sum.allocated += fields[at + ALLOCATED];
      sum.allocatedVariance += fields[at + ALLOCATED_VARIANCE];
      smallest = Math.min(smallest, fields[at + SMALLEST]);
      for (
        let bucket = 0;
        width && BIRTHS + bucket < FIELDS && (bucket + 1) * width <= since;
        bucket++
      )
        sum.young -= fields[at + BIRTHS + bucket];
    }
    return Object.assign(sum, {smallest, sampled, interval});
  }

  function estimate({value, variance, smallest, sampled, interval}, other) {
    if (!sampled) return {value, variance: 0, step: 0, sampled};
    const size = [smallest, other.smallest, 0].find(Number.isFinite);
    const step = interval > 1 ? Math.max(1, size) / Math.expm1((size + 1) / interval) : 0;
    return {value, variance, step, sampled};
  }

  let kept = [];
  function momentAt(index) {
    const isIt = (moment) => moment.run === Data.run && moment.index === index;
    const moment = kept.find(isIt) ?? {...readMoment(index), run: Data.run, index};
    if (kept[0] !== moment) kept = [moment, ...kept.slice(0, 1)];
    return moment;
  }

  function gainAndLoss(sites, from, to) {
    const since = Data.moments.elapsed[from];
    const [first, last] = [from, to].map((moment) => tally(momentAt(moment), sites, since));
    const [before, after] = [estimate(first, last), estimate(last, first)];
    if (!Data.run.sharesSamples) return [after, before];
    return split(
      before,
      after,
      Math.max(0, last.allocated - first.allocated),
      Math.max(0, last.allocatedVariance - first.allocatedVariance),
      last.value > 0 ? last.young / last.value : 1,
    );
  }

  /* {low, high, isNoise} for the sites together, or null if the run tells nothing of noise. */
  const of = (sites, from, to) =>
    Data.run.tallies ? intervalOfChange(gainAndLoss(sites, from, to)) : null;

  /* The same for the whole heap, which is added up from what came and went at each site. */
  function ofAll(from, to) {
    if (!Data.run.tallies) return null;
    const sums = [to, from].map((moment) => ({
      value: 0,
      variance: 0,
      step: 0,
      sampled: Data.moments.interval[moment] > 0,
    }));
    for (let site = 0; site < Data.siteCount; site++)
      gainAndLoss([site], from, to).forEach((part, side) => {
        sums[side].value += part.value;
        sums[side].variance += part.variance;
        sums[side].step = Math.max(sums[side].step, part.step);
      });
    return intervalOfChange(sums);
  }

  const every = (sites) => sites ?? Data.sites.node.keys();

  function ofLive(sites, moment) {
    if (!Data.run.tallies) return null;
    const sum = tally(momentAt(moment), every(sites), 0);
    return intervalOf(estimate(sum, sum));
  }

  /* For bytes that the last snapshot tells of. */
  function ofSum(sites, values, variances) {
    const interval = Data.moments.interval.at(-1),
      sum = {value: 0, variance: 0, smallest: Infinity, sampled: false, interval};
    for (const site of every(sites)) {
      sum.value += values[site];
      sum.variance += variances[site];
      sum.smallest = Math.min(sum.smallest, Data.sites.smallest[site]);
      sum.sampled ||= isSampled(site, interval);
    }
    return intervalOf(estimate(sum, sum));
  }

  /* In words; "" for a figure that is exact. Only that of a change has `isNoise`. */
  function describe(interval) {
    if (!(interval?.high - interval?.low >= 1)) return "";
    const show = "isNoise" in interval ? Format.change : Format.bytes;
    return `95% interval: ${show(interval.low)} to ${show(interval.high)}`;
  }

  /* Has its interval on hover, and a "~" if it is a change within noise. */
  const figure = (selector, text, interval) =>
    html(
      `${selector}.${interval?.isNoise ? "noise" : ""}`,
      {title: describe(interval)},
      interval?.isNoise && "~",
      text,
    );

  return {of, ofAll, ofLive, ofSum, describe, figure};
})();
