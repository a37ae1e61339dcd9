import type { ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';

/** What the app's container holds, as far as it has been built. */
export class AppProviders {
  constructor(private readonly modules: ModulesContainer) {}

  /** What `useFactory` and `useValue` gave. */
  products(): object[] {
    return this.wrappers()
      .filter((wrapper) => !isClass(wrapper))
      .flatMap((wrapper) => [wrapper.instance, ...wrapper.getStaticTransientInstances().map((host) => host?.instance)])
      .filter((instance): instance is object => typeof instance === 'object' && instance !== null);
  }

  /** Every provider, controller and enhancer that is a class, request-scoped ones too. */
  classes(): Function[] {
    return [
      ...new Set(
        this.wrappers()
          .filter(isClass)
          .map(({ metatype }) => metatype!),
      ),
    ];
  }

  /** Those of the classes and of the products. */
  prototypes(): Set<object> {
    const ofClasses = this.classes().map(({ prototype }) => prototype);
    return new Set([...ofClasses, ...this.products().map((product) => Object.getPrototypeOf(product))]);
  }

  /** The classes that a factory may make, for an app whose factories do not run: its token, or one that it names. */
  likelyProducts(candidates: object[]): object[] {
    const factories = this.wrappers().filter((wrapper) => wrapper.inject);
    const ofTokens = factories.flatMap(({ token }) => (typeof token === 'function' ? [token.prototype] : []));
    const words = new Set(factories.flatMap(({ metatype }) => String(metatype).match(/[\w$]+/g) ?? []));
    return [...ofTokens, ...candidates.filter(({ constructor }) => words.has(constructor.name))];
  }

  isInjected(token: unknown): boolean {
    return this.wrappers().some((wrapper) => wrapper.getCtorMetadata()?.some((injected) => injected?.token === token));
  }

  /** Found by name, so that `@nestjs/config` need not be installed. */
  configService(): { get(key: string): unknown } | undefined {
    const services = this.wrappers().filter(({ name }) => name === 'ConfigService');
    return services.find(({ instance }) => instance?.internalConfig)?.instance;
  }

  /** One for each `GraphQLModule`, found by name too. Until the providers are made, only their number is right. */
  graphqlSchemaHosts(): unknown[] {
    const hosts = this.wrappers().filter(({ name }) => name === 'GraphQLSchemaHost');
    return hosts.map(({ instance }) => instance);
  }

  /** The axios instance of each `HttpService` of `@nestjs/axios`, found by name too. */
  axiosInstances(): Set<unknown> {
    const services = this.wrappers().filter(({ name }) => name === 'HttpService');
    return new Set(services.flatMap(({ instance }) => instance?.axiosRef ?? []));
  }

  private wrappers(): InstanceWrapper[] {
    return [...this.modules.values()].flatMap(({ providers, controllers, injectables, middlewares }) =>
      [providers, controllers, injectables, middlewares].flatMap((group) => [...group.values()]),
    );
  }
}

function isClass({ metatype, inject }: InstanceWrapper): boolean {
  return typeof metatype === 'function' && !inject;
}
