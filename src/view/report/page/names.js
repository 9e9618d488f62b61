/* Function names, which in C++ and Rust may run to thousands of letters. */
const Names = (() => {
  const LONGEST = 180;
  /* An operator's brackets come in no pairs, nor does Rust's arrow. */
  const BRACKET = /operator(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\))|->|[<>()]/g;

  /* The lists of template arguments and of parameters, as {start, end, depth}, by their start. A
   * bracket that follows no name, as in "<module>" or "(anonymous namespace)", opens none. */
  function lists(name) {
    const found = [],
      open = [];
    let depth = 0;
    for (const {0: sign, index} of name.matchAll(BRACKET)) {
      if (sign === "<" || sign === "(") {
        const before = name.slice(Math.max(0, index - 12), index);
        const isList = /(?:[^\s:.,<({]|operator[<=>]+ )$/.test(before);
        open.push(isList && {start: index, depth: depth++});
        if (isList) found.push(open.at(-1));
      } else if (sign.length === 1) {
        const list = open.pop();
        if (list) [list.end, depth] = [index + 1, depth - 1];
      }
    }
    return found.filter(({end}) => end);
  }

  function replaceLists(name, chosen, replace) {
    let text = "",
      at = 0;
    for (const list of chosen) {
      if (list.start < at) continue;
      text += name.slice(at, list.start) + replace(list);
      at = list.end;
    }
    return text + name.slice(at);
  }

  /* Without template arguments and parameters. */
  const bare = (name) => replaceLists(name, lists(name), () => "").trimEnd();

  /* The top level of every Python file is "<module>", so that also gets the module's name. */
  const label = ({name, file}) =>
    name === "<module>"
      ? `${Format.basename(file.replace(/(\/__init__)?\.py$/, ""))} ${name}`
      : name;

  /* Shortens a name that is over `letters` long by dropping what tells least: template arguments
   * and parameters, then scopes from the outermost in. What is left may still be too long. */
  function brief(name, letters) {
    if (name.length <= letters) return name;
    name = bare(name);
    const scope = /^(\w+|\(anonymous namespace\))::/;
    while (name.length > letters && scope.test(name)) name = name.replace(scope, "");
    return name;
  }

  /* Puts "…" in the innermost lists until the name is short enough, but in none that holds one of
   * the offsets `kept`. */
  function fold(name, letters, kept = []) {
    if (name.length <= letters) return name;
    const all = lists(name).filter(
      ({start, end}) => end - start > 8 && !kept.some((at) => start < at && at < end),
    );
    const elide = ({start, end}) => `${name[start]}…${name[end - 1]}`;
    let text = name;
    for (let depth = 6; depth >= 0 && text.length > letters; depth--)
      text = replaceLists(
        name,
        all.filter((list) => list.depth >= depth),
        elide,
      );
    return text;
  }

  function firstDifference(one, other) {
    let at = 0;
    while (at < one.length && one[at] === other[at]) at++;
    return at;
  }

  /* Returns a function that folds any of these names, so that no two of them read alike. */
  function folder(names, letters = LONGEST) {
    const alike = new Map(),
      folded = new Map();
    for (const name of new Set(names)) {
      const text = fold(name, letters);
      alike.set(text, [...(alike.get(text) ?? []), name]);
    }
    for (const group of alike.values())
      for (const name of group) {
        const others = group.filter((other) => other !== name);
        folded.set(
          name,
          fold(
            name,
            letters,
            others.map((other) => firstDifference(name, other)),
          ),
        );
      }
    return (name) => folded.get(name);
  }

  /* The name with its lists set back, and with places for a line to break. */
  function markUp(name) {
    const breakable = (text) =>
      text.split(/(?<=::|[<(])/).map((piece, index) => [index > 0 && html("wbr"), piece]);
    const pieces = [];
    let at = 0;
    for (const {start, end} of lists(name).filter((list) => !list.depth)) {
      pieces.push(
        breakable(name.slice(at, start)),
        html("span.arguments", {}, breakable(name.slice(start, end))),
      );
      at = end;
    }
    return [pieces, breakable(name.slice(at))];
  }

  /* Never over `letters` long. */
  const short = (name, letters) => Format.shorten(brief(name, letters), letters);

  return {bare, label, brief, short, folder, markUp};
})();
