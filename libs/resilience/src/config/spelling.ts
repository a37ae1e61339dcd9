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
