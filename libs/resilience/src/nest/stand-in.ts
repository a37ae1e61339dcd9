/** Makes `wrapper` fit to take a method's place. Nest keeps a route, its guards and its docs on the function itself. */
export function standInFor<T extends object>(method: Function, wrapper: T): T {
  for (const key of Reflect.getMetadataKeys(method)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
  }
  Object.defineProperties(wrapper, { name: { value: method.name }, length: { value: method.length } });
  return Object.assign(wrapper, method);
}
