import { Injectable } from '@nestjs/common';
import { HttpClient, InjectHttpClient } from 'nestjs-resilience-starter';
import { bootApp } from './boot.js';

@Injectable()
export class Sms {
  constructor(@InjectHttpClient('sms') readonly http: HttpClient) {}
}

/** The client `sms` of a new app, with these settings and these options of `forRoot`. */
export async function bootClient(sms: object, options?: object): Promise<HttpClient> {
  const config = { http: { connectTimeout: '30s', readTimeout: '30s', instances: { sms } } };
  const { app } = await bootApp({ adapter: 'none', providers: [Sms], config, options });
  return app.get(Sms).http;
}

/** What a promise rejects with. */
export function failureOf(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    () => 'no error',
    (error) => error,
  );
}
