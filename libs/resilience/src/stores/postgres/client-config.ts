import type { ClientConfig, CustomTypesConfig } from 'pg';
import { requirePackage } from '../../packages/optional-packages.js';
import { credentialsOf, type StoreAddress } from '../store-url.js';

/** By the type's OID. All other types stay text. */
const PARSERS: Record<number, (text: string) => unknown> = {
  16: (text) => text === 't', // bool
  21: Number, // int2
  23: Number, // int4
  114: JSON.parse, // json
  700: Number, // float4
  701: Number, // float8
  3802: JSON.parse, // jsonb
};

/** pg's parsers are global, and an app may have changed them for its own queries. */
const types = { getTypeParser: (oid: number) => PARSERS[oid] ?? String } as CustomTypesConfig;

/** The app's own options over those of the URL. Given both, pg would let even the URL's empty password win. */
export function clientConfig({ url, connection }: StoreAddress): ClientConfig {
  const { Client } = requirePackage('pg');
  const { username = '', password = '' } = credentialsOf(url);
  const encoded = `${encodeURIComponent(username)}:${encodeURIComponent(password)}`;
  // A client that never connects is pg's only way to read a URL.
  const reader = new Client({ connectionString: url.replace(/(?<=^\w+:\/\/)[^/?#]*(?=@)/, () => encoded) });
  const fromUrl = (reader as unknown as { connectionParameters: ClientConfig }).connectionParameters;
  // pg hides the password from a spread.
  return { ...fromUrl, password: fromUrl.password, keepAlive: true, ...connection, types };
}
