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
  const typed = plainName(written).slice(0, 100);
  let nearest: string | undefined;
  let fewest = Math.max(3, typed.length / 2.5);
  for (const key of keys) {
    const plain = plainName(key);
    const edits = Math.abs(plain.length - typed.length) < fewest ? editDistance(typed, plain) : fewest;
    if (edits < fewest) [nearest, fewest] = [key, edits];
  }
  return nearest;
}

function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + Number(from[i] !== to[j])));
    }
    row = next;
  }
  return row[to.length]!;
}
