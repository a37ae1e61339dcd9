/** Letters that Unicode does not take apart into a plain one and an accent. */
const PLAIN_LETTERS: Record<string, string> = { æ: 'ae', đ: 'd', ı: 'i', ł: 'l', ø: 'o', œ: 'oe', ß: 'ss' };

/** A name as it is typed in a hurry: Zoë O’Brien-Smith becomes `zoe obrien smith`. */
export function searchable(name: string): string {
  return name
    .replace(/['‘’ʼ`´]/g, '')
    .normalize('NFKD')
    .toLowerCase()
    .replace(/[\p{M}\p{Cf}]/gu, '')
    .replace(/\p{Pd}/gu, ' ')
    .replace(/\p{L}/gu, (letter) => PLAIN_LETTERS[letter] ?? letter);
}

/** A name must be like all of these: its words match in any order. */
export function namePatterns(search: string): string[] {
  const words = searchable(search).match(/\S+/g) ?? [];
  return words.map((word) => `%${word.replace(/[\\%_]/g, '\\$&')}%`);
}

/** A number must be like one of these. It is stored with a calling code, where people type 0 or 00. */
export function phonePatterns(search: string, callingCode: string): string[] {
  const digits = searchable(search).replace(/\(0\)|\D/g, '');
  if (!digits || /\p{L}/u.test(search)) return [];

  const international = digits.replace(/^00/, '+').replace(/^0/, `+${callingCode}`);
  return [`${international}%`, `%${digits.replace(/^0+(?=\d{4})/, '')}%`];
}
