// The difference between two lists of lines, by Myers's algorithm.

/** Beyond this many added and removed lines, what lies between the first and the last counts as one change. */
const EFFORT = 1000;

/**
 * @typedef {{ from: number, to: number, removed: number, added: number }} Change
 *   Where it starts in each list, and how many lines go and come.
 * @typedef {{ x: number, y: number, isAdded: boolean, earlier: Edit | null }} Edit
 */

/** @param {string[]} before @param {string[]} after */
export function changes(before, after) {
  const [start, oldEnd, newEnd] = commonEnds(before, after);
  const [a, b] = [before.slice(start, oldEnd), after.slice(start, newEnd)];
  /** @type {Change[]} */
  const found = [];
  for (const { x, y, isAdded } of edits(a, b) ?? []) {
    let last = found.at(-1);
    if (!last || last.from + last.removed !== start + x) {
      last = { from: start + x, to: start + y, removed: 0, added: 0 };
      found.push(last);
    }
    last[isAdded ? 'added' : 'removed']++;
  }
  return found.length || !(a.length + b.length)
    ? found
    : [{ from: start, to: start, removed: a.length, added: b.length }];
}

/**
 * Where two lists or strings begin to differ, and where the difference ends in each.
 * @param {ArrayLike<string>} before
 * @param {ArrayLike<string>} after
 */
export function commonEnds(before, after) {
  let [start, oldEnd, newEnd] = [0, before.length, after.length];
  while (start < oldEnd && start < newEnd && before[start] === after[start]) start++;
  while (oldEnd > start && newEnd > start && before[oldEnd - 1] === after[newEnd - 1]) {
    oldEnd--;
    newEnd--;
  }
  return [start, oldEnd, newEnd];
}

/** @param {string[]} a @param {string[]} b */
function edits(a, b) {
  // For each diagonal x - y, the furthest path so far. A path knows its last edit, which knows the one before.
  /** @type {Map<number, { x: number, edit: Edit | null }>} */
  let paths = new Map([[0, { x: 0, edit: null }]]);
  for (let effort = 0; effort <= EFFORT; effort++) {
    const next = new Map();
    for (const [diagonal, { x: begun, edit }] of paths) {
      let [x, y] = [begun, begun - diagonal];
      while (x < a.length && y < b.length && a[x] === b[y]) {
        x++;
        y++;
      }
      if (x === a.length && y === b.length) {
        const all = [];
        for (let step = edit; step; step = step.earlier) all.unshift(step);
        return all;
      }
      /** @param {number} diagonal @param {number} reach @param {boolean} isAdded */
      const offer = (diagonal, reach, isAdded) => {
        if (reach > (next.get(diagonal)?.x ?? -1))
          next.set(diagonal, { x: reach, edit: { x, y, isAdded, earlier: edit } });
      };
      if (x < a.length) offer(diagonal + 1, x + 1, false);
      if (y < b.length) offer(diagonal - 1, x, true);
    }
    paths = next;
  }
  return null;
}
