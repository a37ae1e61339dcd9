import type { ClientConfig } from 'pg';
import { requirePackage } from '../packages/optional-packages.js';
import { withEncodedCredentials } from './store-url.js';

type Parsed = { connectionParameters: ClientConfig };

/** The app's own options over those of the URL. Given both, pg would let even the URL's empty password win. */
export function clientConfig(url: string, own: object | undefined): ClientConfig {
  const { Client } = requirePackage('pg');
  // A client that never connects is pg's only way to read a URL.
  const reader = new Client({ connectionString: withEncodedCredentials(url) });
  const fromUrl = (reader as unknown as Parsed).connectionParameters;
  // pg hides the password from a spread.
  return { ...fromUrl, password: fromUrl.password, keepAlive: true, ...own };
}
