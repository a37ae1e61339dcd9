/** No key is nearly this long, and the edit distance is quadratic. */
const LONGEST_COMPARED = 100;

/** A key or an instance's name without its case and punctuation: two spellings of one name give the same. */
export function plainName(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replaceAll(/[^\p{L}\p{N}]/gu, '');
}

/** Whether two instance names differ in case and punctuation at most, as `SMS_CLIENT_SEND` and `SmsClient.send` do. */
export function isSameName(one: string, other: string): boolean {
  return plainName(one) === plainName(other);
}

export function kebabCase(key: string): string {
  return key.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
}

/** The key that takes the fewest edits to reach, if it is near enough to be what was meant. */
export function nearestKey(written: string, keys: readonly string[]): string | undefined {
  const typed = plainName(written).slice(0, LONGEST_COMPARED);
  let nearest: string | undefined;
  // Two slips are always forgiven, and more in a long key.
  let editsToBeat = Math.max(3, typed.length / 2.5);
  for (const key of keys) {
    const candidate = plainName(key);
    const leastEdits = Math.abs(candidate.length - typed.length);
    if (leastEdits >= editsToBeat) continue;

    const edits = editDistance(typed, candidate);
    if (edits >= editsToBeat) continue;
    nearest = key;
    editsToBeat = edits;
  }
  return nearest;
}

/** Levenshtein's. `row[j]` is the distance from what has been read of `from` to the first `j` characters of `to`. */
function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const nextRow = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const byInserting = nextRow[j]! + 1;
      const byDeleting = row[j + 1]! + 1;
      const byReplacing = row[j]! + (from[i] === to[j] ? 0 : 1);
      nextRow.push(Math.min(byInserting, byDeleting, byReplacing));
    }
    row = nextRow;
  }
  return row[to.length]!;
}
