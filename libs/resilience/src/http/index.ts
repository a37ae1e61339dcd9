export { HttpClient, type HttpRequestInit } from './http-client.js';
export { HttpStatusError } from './http-status.error.js';
export { getHttpClientToken, InjectHttpClient } from './inject-http-client.decorator.js';
