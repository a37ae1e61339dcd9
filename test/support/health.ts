import { WarmupRegistry } from 'nestjs-resilience-starter';

/** A health route's body, with its HTTP status as `code`. */
export async function probe(url: string, path = '/health/ready') {
  const response = await fetch(url + path);
  return { code: response.status, ...((await response.json()) as any) };
}

/** A provider that adds `target` to the warmup. */
export function warming(name: string, target: any) {
  return { provide: Symbol(name), inject: [WarmupRegistry], useFactory: (registry) => registry.add(name, target) };
}
