/* What a search or a filter asks for. It finds the text that the page prints, in any of the forms
 * in which it prints it, and nothing that the reader cannot see. */
const Query = (() => {
  const ALTERNATIVE = /\s*"(.+?)"\s*(?=\||$)|((?:operator\|{1,2}|[^|])+)/gi;

  /* A "…" stands for what the page left out, and a line's number must be whole. */
  function finder(word) {
    const pieces = word.split("…"),
      endsWithLine = /:\d+$/.test(word);
    return (text) => {
      let end = 0;
      for (const piece of pieces) {
        const at = text.indexOf(piece, end);
        if (at < 0) return false;
        end = at + piece.length;
      }
      return !endsWithLine || !/\d/.test(text[end] ?? "");
    };
  }

  /* The alternatives between the bars, as {exact} for one in quotes and else as {word, isIn(text)},
   * where the text is in lower case. */
  const parse = (query) =>
    Array.from(query.matchAll(ALTERNATIVE), ([, exact, text]) => {
      const word = text?.trim().toLowerCase().replace(/\s+/g, " ");
      return exact ? {exact} : word && {word, isIn: finder(word)};
    }).filter(Boolean);

  const spellings = (name, place) =>
    [...new Set([name, Names.bare(name)])].map((form) => `${form} ${place}`.toLowerCase());

  /* Ever longer names for a frame's function. The last is that of no other function. */
  function exactNames(index) {
    const {name, file, module, fullPlace} = Data.frame(index),
      path = file || module;
    return [name, ...[Format.basename(path), path, fullPlace].map((where) => `${name} ${where}`)];
  }

  const hasExactName = (index, exact) =>
    exact.startsWith(Data.strings[Data.frames.function[index]]) &&
    exactNames(index).includes(exact);

  /* The query that finds this function and no other. */
  function ofFunction(owner) {
    const isTaken = (exact) =>
      Data.functionOf.some((other, index) => other !== owner && hasExactName(index, exact));
    const names = exactNames(owner);
    return `"${names.find((exact) => !isTaken(exact)) ?? names.at(-1)}"`;
  }

  /* Folders count only for a word with a slash, and lines of source only for one that names
   * nothing: a function's name is also in the source of each of its callers. */
  let shown;
  function framesFor({exact, word, isIn}) {
    const where = (test) => Data.functionOf.map((_, index) => test(index));
    if (exact) return where((index) => hasExactName(index, exact));
    shown ??= where((index) => {
      const frame = Data.frame(index);
      return spellings(Names.label(frame), frame.place);
    });
    const holds = (index, key) => isIn(Data.frame(index)[key].toLowerCase());
    const named = where(
      (index) => shown[index].some(isIn) || (word.includes("/") && holds(index, "fullPlace")),
    );
    return named.includes(true) ? named : where((index) => holds(index, "source"));
  }

  /* Null for an empty query. `has(text)` tells of any text, `hasName(name)` of a function's name,
   * and `frames()` says of each frame whether it matches. */
  function of(query) {
    const alternatives = parse(query);
    if (!alternatives.length) return null;
    const has = (text) => alternatives.some(({isIn}) => isIn?.(text.toLowerCase()));
    return {
      has,
      hasName: (name) => spellings(name, "").some(has),
      frames: () =>
        alternatives
          .map(framesFor)
          .reduce((some, others) => some.map((isFound, index) => isFound || others[index])),
    };
  }

  return {of, ofFunction};
})();
