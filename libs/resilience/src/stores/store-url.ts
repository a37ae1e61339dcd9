export type StoreKind = 'postgres' | 'redis' | 'embedded';

interface Credentials {
  username?: string;
  password?: string;
}

export function storeKindOf(url: string): StoreKind {
  if (url === 'embedded') return 'embedded';
  return /^redis/i.test(url) ? 'redis' : 'postgres';
}

/** The URL's user and password, without the parts that it leaves out. */
export function credentialsOf(url: string): Credentials {
  // From the text, since a parsed URL has encoded some characters and left a lone % as it was.
  const [, username, password] = /^\w+:\/\/([^:/?#]*)(?::([^/?#]*))?@/.exec(url) ?? [];
  const credentials: Credentials = {};
  if (username) credentials.username = decodeIfEncoded(username);
  if (password) credentials.password = decodeIfEncoded(password);
  return credentials;
}

/** The URL with its user and password encoded as any driver reads them. */
export function withEncodedCredentials(url: string): string {
  const { username = '', password = '' } = credentialsOf(url);
  const credentials = `${encodeURIComponent(username)}:${encodeURIComponent(password)}`;
  return url.replace(/(?<=^\w+:\/\/)[^/?#]*(?=@)/, () => credentials);
}

/** Text that cannot be percent-encoding, such as `50%off`, was meant as it is written. */
function decodeIfEncoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
